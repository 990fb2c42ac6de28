package inferencex

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// frameworkOf is InferenceX's name for an engine.
func frameworkOf(engine string) string {
	if engine == "trtllm" {
		return "trt"
	}
	return engine
}

// Check holds the row against a job that was planned from it, overrides and all, since the result
// row will repeat what the matrix row says. It makes the label of the image true.
func (r *Row) Check(s *spec.Spec, d *result.Deployment) {
	if own := frameworkOf(s.Engine); s.Engine != "command" && s.Engine != "sim" && strings.TrimSuffix(r.Framework, "-disagg") != own {
		r.disagrees(&r.Framework, r.Framework, own)
	}
	front, decode := cmp.Or(d.Group(spec.Server), d.Group(spec.Prefill)), d.Group(spec.Decode)
	r.checkWorker(r.Prefill, front)
	r.checkWorker(r.Decode, decode)
	if !r.Disagg && decode.Count > 0 && r.Decode.Count > 0 {
		r.disagrees(&r.Disagg, r.Disagg, "decode workers of its own")
	}
	if drafts := cmp.Or(decode, front).MTP; r.Speculation == noSpeculation && drafts > 0 || r.Speculation == mtp && drafts == 0 {
		r.disagrees(&r.Speculation, r.Speculation, fmt.Sprintf("%d draft tokens", drafts))
	}
	if r.Speculation == offline && (decode.Count != 1 || len(r.Conc) != 1) {
		r.File.Fault(&r.Speculation, "an offline row needs one decode worker and one concurrency")
	}
	for i := range s.Loads {
		r.checkLoad(&s.Loads[i])
	}
	if !strings.Contains(strings.ToLower(s.Model), strings.ToLower(path.Base(r.Model))) {
		r.File.Warn(&r.Model, "result rows will say %s, but the workers load %s", r.Model, s.Model)
	}
	if image := s.Site.Image; image != "" && !r.isImage(image) && s.Labels[labelImage] == r.Image {
		r.File.Warn(&r.Image, "the site's %s takes the place of %s, in result rows too", image, r.Image)
		s.Labels[labelImage] = image
		s.File.Root = yamlfile.With(s.File.Root, s.File.From(&s.Site.Image, image), "labels", labelImage)
	}
}

func (r *Row) disagrees(field, said, found any) {
	r.File.Fault(field, "the row says %v, but its job from %s has %v", said, path.Base(r.ConfigFile), found)
}

func (r *Row) checkWorker(w *worker, g result.Group) {
	if w.Count != g.Count {
		r.disagrees(&w.Count, w.Count, g.Count)
	}
	if w.Count == 0 || g.Count == 0 {
		return
	}
	for said, found := range map[*int]int{&w.TP: g.TP, &w.PP: g.PP, &w.PCP: g.CP, &w.EP: g.EP} {
		if *said != found {
			r.disagrees(said, *said, found)
		}
	}
	if w.AttentionDP != g.AttentionDP {
		r.disagrees(&w.AttentionDP, w.AttentionDP, g.AttentionDP)
	}
}

func (r *Row) checkLoad(l *spec.Load) {
	mode, osl := spec.EndToEnd, cmp.Or(l.Nominal.OSL, l.OSL.Max)
	if r.Speculation == offline {
		mode, osl = spec.GenOnly, l.DecodeSteps
	}
	if l.Mode != mode {
		r.disagrees(&r.Speculation, fmt.Sprintf("%s, which means the mode %s", r.Speculation, mode), l.Mode)
		return
	}
	unlisted := func(conc int) bool { return !slices.Contains(r.Conc, conc) }
	for _, conc := range l.Concurrency {
		r.planned[conc] = true
	}
	if len(l.Concurrency) == 0 || slices.ContainsFunc(l.Concurrency, unlisted) {
		r.disagrees(&r.Conc, r.Conc, l.Concurrency)
		return
	}
	for said, found := range map[*int]int{&r.ISL: cmp.Or(l.Nominal.ISL, l.ISL.Max), &r.OSL: osl} {
		if found != 0 && *said != found { // zero is where a file decides
			r.disagrees(said, *said, found)
		}
	}
}

// CheckComplete reports the concurrencies that no job of the row had.
func (r *Row) CheckComplete() {
	if missing := slices.DeleteFunc(slices.Clone(r.Conc), func(conc int) bool { return r.planned[conc] }); len(missing) > 0 {
		r.File.Fault(&r.Conc, "%s has no load at %v", path.Base(r.ConfigFile), missing)
	}
}
