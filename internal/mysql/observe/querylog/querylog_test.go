package querylog

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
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

func TestAMovedFileIsMadeAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sql.log")
	file, err := Open(path)
	if err == nil {
		err = os.Rename(path, path+".1")
	}
	if err != nil {
		t.Fatal(err)
	}
	log := Start(file)
	log.Add(func() *Line { return &Line{Shape: "select ?"} })
	log.Close()
	old, _ := os.ReadFile(path + ".1")
	if fresh, err := os.ReadFile(path); !json.Valid(fresh) || len(old) > 0 {
		t.Errorf("the new file has %q (%v), and the old one %q", fresh, err, old)
	}
}
