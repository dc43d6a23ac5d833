package rig

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

// Job describes a job file with one group and one task, "main". What is left out has a default.
type Job struct {
	ID     string
	Type   string
	Driver model.DriverName
	// Image is for the drivers that run one.
	Image string
	Count int
	// Script is run by a shell. By default it sleeps.
	Script string
	// Volume is mounted at /data, unless it is empty.
	Volume   string
	Use      model.Use
	ReadOnly bool
	// These are further lines for the job, group, volume, task, config and volume_mount blocks.
	InJob, InGroup, InVolume, InTask, InConfig, InMount string
}

// NoRetries is InGroup for a job whose first failure is its last.
const NoRetries = `
restart {
  attempts = 0
  mode     = "fail"
}
reschedule {
  attempts  = 0
  unlimited = false
}`

// OnlyOn is InJob for a job that must run on the node.
func OnlyOn(m *Machine) string {
	return fmt.Sprintf("constraint {\nattribute = \"${node.unique.name}\"\nvalue = %q\n}", m.Name)
}

// RatherOn is InJob for a job that runs on the node if it can.
func RatherOn(m *Machine) string {
	return fmt.Sprintf("affinity {\nattribute = \"${node.unique.name}\"\nvalue = %q\nweight = 100\n}", m.Name)
}

// quote makes an HCL string in which nothing is interpolated when the file is parsed.
func quote(text string) string {
	return strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(text))
}

func modes(use model.Use) string {
	return fmt.Sprintf("access_mode = %q\nattachment_mode = %q",
		cmp.Or(use.Access, model.SingleNodeWriter), cmp.Or(use.Attachment, model.FileSystem))
}

func (j Job) String() string {
	var volume, mount string
	if j.Driver == model.Docker || j.Driver == model.Containerd {
		j.InConfig += fmt.Sprintf("\nimage = %q", cmp.Or(j.Image, engines.Busybox))
	}
	if j.Volume != "" {
		volume = fmt.Sprintf("volume \"data\" {\ntype = \"csi\"\nsource = %q\nread_only = %t\n%s\n%s\n}",
			j.Volume, j.ReadOnly, modes(j.Use), j.InVolume)
		mount = fmt.Sprintf("volume_mount {\nvolume = \"data\"\ndestination = \"/data\"\n%s\n}", j.InMount)
	}
	return fmt.Sprintf(`job %q {
type = %q
%s
group "main" {
count = %d
%s
%s
task "main" {
driver = %q
config {
command = "/bin/sh"
args = ["-c", %s]
%s
}
%s
%s
}
}
}
`, j.ID, cmp.Or(j.Type, "service"), j.InJob, cmp.Or(j.Count, 1), volume, j.InGroup,
		cmp.Or(j.Driver, model.Exec), quote(cmp.Or(j.Script, "exec sleep infinity")), j.InConfig, mount, j.InTask)
}

// Volume describes a volume spec. What is left out has a default.
type Volume struct {
	ID string
	// Plugin is "strict" by default.
	Plugin string
	Use    model.Use
	// More is further lines.
	More string
}

func (v Volume) String() string {
	return fmt.Sprintf("type = \"csi\"\nid = %q\nplugin_id = %q\ncapability {\n%s\n}\n%s\n", v.ID, cmp.Or(v.Plugin, "strict"), modes(v.Use), v.More)
}

// Create creates the volume.
func (a *Agent) Create(v Volume) {
	a.T.Helper()
	a.Pipe(v.String(), "volume", "create", "-")
}

// Register registers the volume.
func (a *Agent) Register(v Volume) {
	a.T.Helper()
	a.Pipe(v.String(), "volume", "register", "-")
}
