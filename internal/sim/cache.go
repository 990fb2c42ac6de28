package sim

const blockTokens = 16

// blockKeys hashes each whole block of a prompt together with all before it.
func blockKeys(ids []uint32) []uint64 {
	keys := make([]uint64, 0, len(ids)/blockTokens)
	hash := uint64(14695981039346656037) // FNV-1a over ids
	for i, id := range ids {
		if hash = (hash ^ uint64(id)) * 1099511628211; (i+1)%blockTokens == 0 {
			keys = append(keys, hash)
		}
	}
	return keys
}

// prefixCache remembers recent blocks. It evicts by generation, which is near enough to least
// recently used.
type prefixCache struct {
	capacity     int
	young, older map[uint64]bool
}

// match counts the leading blocks that are cached.
func (c *prefixCache) match(keys []uint64) int {
	for i, key := range keys {
		if !c.young[key] && !c.older[key] {
			return i
		}
	}
	return len(keys)
}

func (c *prefixCache) insert(keys []uint64) {
	if c.young == nil || len(c.young)+len(keys) > c.capacity/2 {
		c.young, c.older = map[uint64]bool{}, c.young
	}
	for _, key := range keys {
		c.young[key] = true
	}
}

func (c *prefixCache) reset() { c.young, c.older = nil, nil }
