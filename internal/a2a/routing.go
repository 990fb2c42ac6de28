package a2a

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"plateau/internal/result"
)

// Routing says how tokens choose experts. At its zero value each choice is uniform, and may repeat another.
type Routing struct {
	Perfect  bool
	Distinct bool
	// Skew makes the n-th most popular expert as likely as n to the power of -Skew. Experts are then distinct.
	Skew float64
	// Uneven is the largest share of its tokens that a rank may lack.
	Uneven float64
	// EmptyRanks is how many of the last ranks have no tokens.
	EmptyRanks int
	// Slots, if not zero, is the number of places for experts; the spare ones hold copies of the most popular.
	Slots int
}

// Basis has a word for each thing that sets this routing apart.
func (r *Routing) Basis() (words []string) {
	for word, holds := range map[string]bool{
		result.BasisPerfectRouting:                  r.Perfect,
		"distinct-experts":                          r.Distinct || r.Skew > 0,
		fmt.Sprintf("skew-%v", r.Skew):              r.Skew > 0,
		fmt.Sprintf("uneven-%v", r.Uneven):          r.Uneven > 0,
		fmt.Sprintf("empty-ranks-%d", r.EmptyRanks): r.EmptyRanks > 0,
		fmt.Sprintf("slots-%d", r.Slots):            r.Slots > 0,
	} {
		if holds {
			words = append(words, word)
		}
	}
	return words
}

// router draws a token's slots.
type router struct {
	*Settings
	// upTo[e] is the popularity of all experts before e.
	upTo []uint64
	// copies has the slots that hold each expert.
	copies [][]int
}

func newRouter(s *Settings) *router {
	r := &router{Settings: s, upTo: make([]uint64, s.Experts+1), copies: make([][]int, s.Experts)}
	for e, place := range rand.New(rand.NewPCG(uint64(s.Seed), 0)).Perm(s.Experts) {
		r.upTo[e+1] = r.upTo[e] + 1 + uint64(0x1p40*math.Pow(float64(place+1), -s.Routing.Skew))
		r.copies[e] = []int{e}
	}
	if s.Routing.Slots > 0 {
		r.balance()
	}
	return r
}

func (r *router) popularity(expert int) uint64 { return r.upTo[expert+1] - r.upTo[expert] }

// balance places experts as a load balancer does: each spare slot copies the expert with the most load
// for each copy, and copies go, the heaviest first, to the lightest rank with room.
func (r *router) balance() {
	type replica struct {
		expert int
		load   uint64
	}
	// An expert's n-th further copy is wanted as much as its load divided by n.
	var wanted []replica
	for e := range r.Experts {
		for n := 1; n < r.Ranks && n <= r.Slots()-r.Experts; n++ {
			wanted = append(wanted, replica{e, r.popularity(e) / uint64(n)})
		}
	}
	heaviestFirst := func(a, b replica) int { return cmp.Or(cmp.Compare(b.load, a.load), cmp.Compare(a.expert, b.expert)) }
	slices.SortFunc(wanted, heaviestFirst)
	counts := slices.Repeat([]int{1}, r.Experts)
	for _, w := range wanted[:r.Slots()-r.Experts] {
		counts[w.expert]++
	}
	var replicas []replica
	for e, count := range counts {
		replicas = append(replicas, slices.Repeat([]replica{{e, r.popularity(e) / uint64(count)}}, count)...)
	}
	slices.SortFunc(replicas, heaviestFirst)

	perRank, loads, used := r.Slots()/r.Ranks, make([]uint64, r.Ranks), make([]int, r.Ranks)
	clear(r.copies)
	for _, c := range replicas {
		rank := slices.Index(loads, slices.Min(loads))
		r.copies[c.expert] = append(r.copies[c.expert], rank*perRank+used[rank])
		loads[rank] += c.load
		if used[rank]++; used[rank] == perRank {
			loads[rank] = math.MaxUint64
		}
	}
}

// route fills in the slots of a rank's token.
func (r *router) route(slots []int, rank, token int, random *rand.Rand) {
	var room [MaxTopK]int
	taken, left := room[:0], r.upTo[r.Experts]
	for k := range slots {
		if r.Routing.Perfect {
			turn, perRank := token*r.TopK+k+rank, r.Slots()/r.Ranks
			slots[k] = turn%r.Ranks*perRank + turn/r.Ranks%perRank
			continue
		}
		// A draw from what is left steps over the experts that are taken, so none is ever rejected.
		draw := random.Uint64N(left)
		for _, e := range taken {
			if draw >= r.upTo[e] {
				draw += r.popularity(e)
			}
		}
		expert := sort.Search(r.Experts, func(e int) bool { return r.upTo[e+1] > draw })
		if r.Routing.Distinct || r.Routing.Skew > 0 {
			taken, left = slices.Insert(taken, sort.SearchInts(taken, expert), expert), left-r.popularity(expert)
		}
		slots[k] = r.copies[expert][random.IntN(len(r.copies[expert]))]
	}
}
