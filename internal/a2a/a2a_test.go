package a2a

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"plateau/internal/a2a/vector"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

func shape(ranks, experts, topK int, routing Routing) *Settings {
	return &Settings{
		Ranks: ranks, Experts: experts, TopK: topK, Hidden: 70, Quant: "NO_QUANT",
		Routing: routing, Sizes: []int{4}, Capacity: 4, Iters: 1, Seed: 1234,
	}
}

func routes(s *Settings, size, rank int) (all [][]int) {
	in := s.Inputs(size)
	for token := range in.Tokens(rank) {
		all = append(all, in.Route(make([]int, s.TopK), rank, token))
	}
	return all
}

func TestThePerfectRouterMatchesItsVectors(t *testing.T) {
	for _, c := range []struct {
		ranks, experts, rank int
		want                 [][]int
	}{
		{4, 16, 0, [][]int{{0, 4}, {8, 12}, {1, 5}, {9, 13}}},
		{4, 16, 3, [][]int{{12, 1}, {5, 9}, {13, 2}, {6, 10}}},
		{8, 256, 1, [][]int{{32, 64, 96, 128, 160, 192, 224, 1}}},
		{2, 256, 1, [][]int{{128, 1, 129, 2, 130, 3, 131, 4}}},
	} {
		if diff := cmp.Diff(c.want, routes(shape(c.ranks, c.experts, len(c.want[0]), Routing{Perfect: true}), len(c.want), c.rank)); diff != "" {
			t.Errorf("rank %d of %d:\n%s", c.rank, c.ranks, diff)
		}
	}
}

func TestRandomRoutingReachesAsManyRanksAsChanceSays(t *testing.T) {
	const tokens = 4000
	rows := 0
	for _, sent := range shape(8, 256, 8, Routing{}).Inputs(tokens).batch(3).Sends {
		rows += sent
	}
	if got, want := float64(rows)/tokens, 8*(1-math.Pow(7.0/8, 8)); math.Abs(got-want) > 0.05 {
		t.Errorf("a token reaches %v ranks, want %v", got, want)
	}
}

func TestRealisticRoutingKeepsItsRules(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		ranks, size := rapid.IntRange(1, 6).Draw(t, "ranks"), rapid.IntRange(1, 20).Draw(t, "size")
		experts := ranks * rapid.IntRange(1, 4).Draw(t, "experts per rank")
		s := shape(ranks, experts, rapid.IntRange(1, experts).Draw(t, "top k"), Routing{
			Distinct: true, Skew: rapid.Float64Range(0, maxSkew).Draw(t, "skew"), Uneven: rapid.Float64Range(0, 1).Draw(t, "uneven"),
			EmptyRanks: rapid.IntRange(0, ranks-1).Draw(t, "empty"), Slots: ranks * rapid.IntRange(experts/ranks, experts).Draw(t, "slots per rank"),
		})
		if err := s.Check(); err != nil {
			t.Fatal(err)
		}
		expertIn := map[int]int{}
		for expert, slots := range newRouter(s).copies {
			for _, slot := range slots {
				expertIn[slot] = expert
			}
		}
		if len(expertIn) != s.Slots() {
			t.Fatalf("%d of %d slots are filled", len(expertIn), s.Slots())
		}
		for rank := range ranks {
			all, least, most := routes(s, size, rank), float64(size)*(1-s.Routing.Uneven)-1e-9, size
			if rank >= ranks-s.Routing.EmptyRanks {
				least, most = 0, 0
			}
			if float64(len(all)) < least || len(all) > most {
				t.Fatalf("rank %d has %d tokens", rank, len(all))
			}
			for _, slots := range all {
				chosen := map[int]bool{}
				for _, slot := range slots {
					chosen[expertIn[slot]] = true
				}
				if len(chosen) != s.TopK || slices.Max(slots) >= s.Slots() {
					t.Fatalf("slots %v are not those of distinct experts", slots)
				}
			}
		}
	})
}

func TestSkewLoadsOneRankAndSpareSlotsEvenThatOut(t *testing.T) {
	busiestShare := func(routing Routing) float64 {
		return float64(slices.Max(shape(8, 64, 1, routing).Inputs(4000).batch(0).Sends)) / 4000
	}
	even, skewed, balanced := busiestShare(Routing{}), busiestShare(Routing{Skew: 1.5}), busiestShare(Routing{Skew: 1.5, Slots: 80})
	if even > 0.15 || skewed < 0.4 || balanced > 0.17 {
		t.Errorf("the busiest of 8 ranks gets %v of all tokens, %v with skew, and %v with spare slots", even, skewed, balanced)
	}
}

func TestInputsDependOnTheSeedPlusTheRankAndOnTheSize(t *testing.T) {
	records := func(seed int64, rank, size int) []byte {
		s := shape(4, 16, 2, Routing{})
		s.Seed = seed
		return s.Inputs(size).batch(rank).Records[:s.Layout().Record]
	}
	if first := records(7, 2, 4); !bytes.Equal(first, records(8, 1, 4)) || bytes.Equal(first, records(7, 1, 4)) || bytes.Equal(first, records(7, 2, 5)) {
		t.Error("they do not")
	}
}

func TestRowsHaveTheSizeOfTheirRecipe(t *testing.T) {
	for quant, want := range map[string]int{"NO_QUANT": 14336, "FP8_BLOCK_SCALES": 14336, "FP8": 7168, "W4A8_MXFP4_MXFP8": 7392, "NVFP4": 4032} {
		s := &Settings{Ranks: 1, Experts: 8, TopK: 8, Hidden: 7168, Quant: quant, FP8Combine: quant == "FP8"}
		if l := s.Layout(); l.DispatchRowBytes != want || (l.CombineRowBytes == 7168) != s.FP8Combine {
			t.Errorf("%s: %+v, want %d bytes out", quant, l.Payload, want)
		}
	}
}

func TestAKernelBelongsToThePhaseThatHoldsAllOfIt(t *testing.T) {
	var timing Timing
	timing.Attribute([]Span{
		{"warm-up", 0, 1000}, {"exact", 1000, 2000}, {"straddles", 1500, 2500}, {"between", 2000, 3000}, {"inside", 3250, 3750},
		{"over both", 1000, 4000}, {"exact", 5000, 5500}, {"late", 8000, 9000},
	}, []int64{1000, 2000, 3000, 4000, 5000, 6000, 7000, 8000})
	want := [Scopes]map[string][]float64{{"exact": {1, 0.5}}, {"inside": {0.5}}, {"straddles": {1}, "between": {1}, "over both": {3}, "late": {1}}}
	if diff := cmp.Diff(want, timing.Kernels); diff != "" {
		t.Error(diff)
	}
}

// deliver is a round as rank 0 sees it. The rank named lost gives no output back.
func deliver(in *Inputs, lost int) Delivery {
	l, d := &in.layout, Delivery{Received: make([][]byte, in.Ranks)}
	for source := range in.Ranks {
		for record := range slices.Chunk(in.batch(source).Records, l.Record) {
			targets := l.Targets(nil, record)
			if slices.Contains(targets, 0) {
				d.Received[source] = slices.Concat(record, d.Received[source])
			}
			if source > 0 {
				continue
			}
			rows, sum := make([][]byte, len(targets)), make([]byte, l.Output)
			for i, target := range targets {
				if rows[i] = make([]byte, l.Output); target != lost {
					l.Expert(rows[i], record, target)
				}
			}
			vector.Available()[0].Sum(sum, rows, false)
			d.Combined = append(d.Combined, sum...)
		}
	}
	return d
}

func TestTheCheckFindsEveryKindOfWrongData(t *testing.T) {
	in := shape(4, 16, 4, Routing{Perfect: true}).Inputs(3)
	l := &in.layout
	if fault := in.verify(0, deliver(in, -1), false); fault != nil {
		t.Fatal(fault)
	}
	for want, spoil := range map[string]func(*Delivery){
		"dispatch from rank 2 to rank 0: token 2 never came": func(d *Delivery) { d.Received[2] = d.Received[2][l.Record:] },
		"token 2 came twice":      func(d *Delivery) { copy(d.Received[1][l.Record:], d.Received[1][:l.Record]) },
		"dispatch from rank 1 to": func(d *Delivery) { d.Received[1] = d.Received[3] },
		"dispatch from rank 0 to": func(d *Delivery) { *d = deliver(in.inputs(3, 1), -1) },
		"combine at rank 0":       func(d *Delivery) { *d = deliver(in, 3) },
	} {
		d := deliver(in, -1)
		if spoil(&d); !strings.Contains(message(in.verify(0, d, false)), want) {
			t.Errorf("found %q, want %q", message(in.verify(0, d, false)), want)
		}
	}
	testenv.Property(t, func(t *rapid.T) {
		d, bit := deliver(in, -1), byte(1)<<rapid.IntRange(0, 6).Draw(t, "bit")
		if rapid.Bool().Draw(t, "in dispatch") {
			d.Received[1][rapid.IntRange(0, 3*l.Record-1).Draw(t, "byte")] ^= bit
		} else {
			d.Combined[2*l.Output+rapid.IntRange(0, 2*in.Hidden-1).Draw(t, "byte")] ^= bit
		}
		if in.verify(0, d, false) == nil {
			t.Fatal("a wrong bit passed")
		}
	})
}

func message(f *result.Finding) string {
	if f == nil {
		return ""
	}
	return f.Message
}

func TestALostRowIsMoreThanRoundingCanExplain(t *testing.T) {
	in := shape(8, 8, 8, Routing{Perfect: true}).Inputs(1)
	if right, wrong := in.verify(0, deliver(in, -1), true), in.verify(0, deliver(in, 5), true); right != nil || wrong == nil {
		t.Errorf("right data gave %v, and wrong data %v", right, wrong)
	}
}
