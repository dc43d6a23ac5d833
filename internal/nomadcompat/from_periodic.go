package nomadcompat

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/periodic"
)

func toPeriodic(at field, config *api.PeriodicConfig, kind model.JobType) *model.Periodic {
	if config == nil {
		return nil
	}
	p := &model.Periodic{Zone: *config.TimeZone, NoOverlap: *config.ProhibitOverlap, Disabled: !*config.Enabled}
	if *config.Spec != "" {
		p.Crons = []string{*config.Spec}
	}
	p.Crons = append(p.Crons, config.Specs...)
	switch _, err := periodic.Parse(*p); {
	case !kind.Finite():
		at.refuse(`periodic is only for jobs that finish; add type = "batch" or "sysbatch"`)
	case *config.SpecType != api.PeriodicSpecCron:
		at.refuse("a schedule of type %q is not supported yet; use %q", *config.SpecType, api.PeriodicSpecCron)
	case *config.Spec != "" && len(config.Specs) > 0:
		at.refuse("periodic takes cron or crons, not both")
	case len(p.Crons) == 0 && !p.Disabled:
		at.refuse(`periodic needs a schedule, such as crons = ["@daily"]`)
	case err != nil:
		at.refuse("%v", err)
	}
	return p
}
