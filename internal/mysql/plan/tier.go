package plan

// Tiers is a set of the ways in which statements were run, as EXPLAIN ROUTE names them.
type Tiers uint8

// Each of these is a set with one member.
const (
	Unsharded Tiers = 1 << iota
	OneShard
	EachShard
	Combined // This one is named "merge", after the merge sort.
	Gathered
	FannedOut
)

// Names lists the members.
func (t Tiers) Names() []string {
	names := []string{}
	for i, name := range []string{"unsharded", "one shard", "each shard", "merge", "gather", "fan-out"} {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}
