package main

import (
	"context"
)

// A benchCase is what -cases names, and one section of docs/performance.md.
type benchCase struct {
	name   string
	rounds int // unless -rounds is given
	run    func(context.Context, *rig) error
}

// A load that shares the machine with a database is the noisiest, and gets the most rounds.
const fewRounds, manyRounds = 5, 11

func allCases() (all []benchCase) {
	for _, c := range sqlCases {
		all = append(all, benchCase{c.name, max(c.rounds, manyRounds), c.run})
	}
	all = append(all, benchCase{"wordpress", manyRounds, runWordPressCase})
	for _, c := range kvCases {
		all = append(all, benchCase{c.name, max(c.rounds, fewRounds), c.run})
	}
	return append(all,
		benchCase{string(discardCase), fewRounds, discardCase.run},
		benchCase{string(tableCase), fewRounds, tableCase.run},
		benchCase{"rowmap", fewRounds, runRowmapCase},
		benchCase{"generator", fewRounds, runGeneratorCase},
	)
}
