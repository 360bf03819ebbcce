package querylog

import (
	"bufio"
	"encoding/json"
	"os"
	"testing"
)

func TestAStalledReaderCostsLinesAndNoWait(t *testing.T) {
	const lines = 10 * maxQueued
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	log := Start(w)
	for range lines {
		log.Add(func() *Line { return &Line{Shape: "select ?"} })
	}
	dropped := log.Dropped()
	var read, reported uint64
	for scanner := bufio.NewScanner(r); read+dropped < lines && scanner.Scan(); read++ {
		var line Line
		if err := json.Unmarshal(scanner.Bytes(), &line); err != nil {
			t.Fatal(err)
		}
		reported += line.Dropped
	}
	if log.Close(); dropped == 0 || reported != dropped {
		t.Errorf("%d lines were dropped, and the log says %d", dropped, reported)
	}
}
