package supervise

import (
	"maps"

	"plateau/internal/plan"
	"plateau/internal/result"
)

// describe gives the meter what all of the job's points say of where they came from.
func (d *deployment) describe(gpu, driver string) {
	origin := result.Origin{GPU: gpu, Driver: driver}
	if origin.SlurmJob, origin.Hosts = d.Launcher.Allocation(d.Job); origin.SlurmJob != "" && d.Job.InContainer() {
		origin.Image = d.Secrets.Hide(d.Job.Site.Image)
	}
	for _, p := range d.job.Shown(d.Secrets).Processes {
		if len(p.Env) == 0 {
			continue
		}
		if origin.Environment == nil {
			origin.Environment = map[string]map[string]string{}
		}
		if origin.Environment[p.Role] == nil { // the first worker speaks for its group
			origin.Environment[p.Role] = maps.Clone(p.Env)
		}
	}
	d.meter.Origin = origin
}

// addSettings gives a point those of its planned load, which is nil for an evaluation.
func (d *deployment) addSettings(point *result.Point, load *plan.Load) {
	settings, fingerprint := d.Job.PointSettings(load)
	point.Provenance.Settings, point.Provenance.Fingerprint = d.Secrets.HideMap(settings), fingerprint
}
