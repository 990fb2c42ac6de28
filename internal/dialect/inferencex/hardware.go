package inferencex

import (
	"regexp"
	"strings"
)

var gpuModel = regexp.MustCompile(`\b(?:g?[abh]\d00|mi\d{3}x)`)

// modelOf finds gb300 in a runner's gb300-nv_2, and h100 in a driver's NVIDIA H100 80GB HBM3.
func modelOf(name string) string { return gpuModel.FindString(strings.ToLower(name)) }

// otherGPU holds if both names tell a model, and not the same. A superchip's GPU may go by its own name.
func otherGPU(a, b string) bool {
	a, b = strings.TrimPrefix(modelOf(a), "g"), strings.TrimPrefix(modelOf(b), "g")
	return a != "" && b != "" && a != b
}
