package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func statsFlag() cli.Flag {
	return &cli.BoolFlag{Name: "stats", Usage: "also measure and show the use of resources"}
}

func (c *client) wantsStats() bool { return c.cmd.Bool("stats") && !c.cmd.Bool("json") }

func bytesText(n uint64) string { return units.BytesSize(float64(n)) }

func percentText(n float64) string { return fmt.Sprintf("%.1f%%", n) }

func (c *client) showAllocStats(ctx context.Context, id string) error {
	return show(ctx, c, route("/v1/client/allocation/%s/stats", id), func(usage api.AllocResourceUsage) {
		var rows []row
		for _, name := range slices.Sorted(maps.Keys(usage.Tasks)) {
			u := usage.Tasks[name].ResourceUsage
			rows = append(rows, row{name, fmt.Sprintf("%.0f MHz", u.CpuStats.TotalTicks), percentText(u.CpuStats.Percent), bytesText(u.MemoryStats.Usage)})
		}
		c.section("Resource Usage", row{"Task", "CPU", "Of One Core", "Memory"}, rows)
	})
}

func (c *client) showNodeStats(ctx context.Context, id string) error {
	return show(ctx, c, route("/v1/client/stats?node_id=%s", id), func(stats api.HostStats) {
		c.section("Host Usage", row{"Uptime", "CPU", "Memory Used", "Available", "Total"}, []row{{
			(time.Duration(stats.Uptime) * time.Second).String(), fmt.Sprintf("%.0f MHz", stats.CPUTicksConsumed),
			bytesText(stats.Memory.Used), bytesText(stats.Memory.Available), bytesText(stats.Memory.Total),
		}})
		var cores, disks []row
		for _, core := range stats.CPU {
			cores = append(cores, row{core.CPU, percentText(core.User), percentText(core.System), percentText(core.Idle)})
		}
		c.section("Processors", row{"CPU", "User", "System", "Idle"}, cores)
		for _, d := range stats.DiskStats {
			disks = append(disks, row{d.Device, d.Mountpoint, bytesText(d.Used), bytesText(d.Available), bytesText(d.Size), percentText(d.InodesUsedPercent)})
		}
		c.section("Disk", row{"Device", "Mount Point", "Used", "Available", "Size", "Inodes Used"}, disks)
	})
}
