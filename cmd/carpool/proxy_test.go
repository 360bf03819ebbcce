package main

import (
	"testing"

	"github.com/carpooldb/carpool/internal/config"
)

func TestLoopsFollowTheCores(t *testing.T) {
	for cores, want := range map[int][2]int{1: {1, 1}, 2: {1, 1}, 4: {2, 2}, 8: {2, 4}, 24: {6, 12}, 128: {16, 16}} {
		if got := [2]int{loopsFor(&config.Config{MySQL: &config.MySQL{}}, cores), loopsFor(&config.Config{}, cores)}; got != want {
			t.Errorf("%d cores: %v loops with and without the MySQL door, want %v", cores, got, want)
		}
	}
	if got := loopsFor(&config.Config{Network: config.Network{Loops: 5}}, 2); got != 5 {
		t.Errorf("the setting 5 gives %d", got)
	}
}
