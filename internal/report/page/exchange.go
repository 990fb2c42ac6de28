package page

import (
	"fmt"
	"strings"

	"plateau/internal/report/frontier"
	"plateau/internal/result"
)

// exchange places an all-to-all point: on the charts of its shape, and the curve of its backend and basis.
type exchange struct {
	Shape   string   `json:"shape"`
	Backend string   `json:"backend"`
	Basis   string   `json:"basis"`
	Tokens  int      `json:"tokens"`
	Kernels []kernel `json:"kernels,omitempty"`
}

// kernel has the mean time of a kernel on the rank where that is longest.
type kernel struct {
	Name string  `json:"name"`
	Us   float64 `json:"us"`
}

func exchangeOf(p *result.Point) *exchange {
	e := p.Exchange
	if e == nil {
		return nil
	}
	layer := ""
	if e.Hidden > 0 {
		layer = fmt.Sprintf("hidden size %d, top %d of %d experts", e.Hidden, e.TopK, e.Experts)
	}
	shown := &exchange{
		Shape:   frontier.Join(", ", fmt.Sprintf("%d %s ranks", e.Ranks, strings.ToUpper(e.Device)), layer, e.Quant),
		Backend: e.Backend, Basis: strings.Join(p.Basis, ", "), Tokens: e.Tokens,
	}
	if b := e.Breakdown; b != nil {
		shown.addKernels("dispatch", b.Dispatch)
		shown.addKernels("combine", b.Combine)
	}
	return shown
}

func (e *exchange) addKernels(phase string, kernels []result.Kernel) {
	for _, k := range kernels {
		var slowest float64
		for _, rank := range k.PerRank {
			slowest = max(slowest, rank.Mean)
		}
		e.Kernels = append(e.Kernels, kernel{phase + ": " + k.Name, result.Rounded(slowest, curveDigits)})
	}
}
