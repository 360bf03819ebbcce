package main

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheScriptHasTheSameKinds(t *testing.T) {
	var inScript []string
	for _, match := range regexp.MustCompile(`(?m)^kinds\["(.+)"\] =`).FindAllSubmatch(shopScript, -1) {
		inScript = append(inScript, string(match[1]))
	}
	if !slices.Equal(inScript, kindNames()) {
		t.Errorf("%s has %q, and the cases have %q", shopFile, inScript, kindNames())
	}
}

func TestKindsAndProtocolsChooseTheLoads(t *testing.T) {
	o, err := parseOptions(strings.Fields("-kinds join,count -protocols text,prepared"), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if len(o.cases) != 1 || o.cases[0].name != "reads" {
		t.Errorf("cases = %+v, want only reads", o.cases)
	}
	var got []string
	for _, load := range readsCases[0].loads(o) {
		got = append(got, load.name+": "+strings.Join(load.sysbench[1:3], " "))
	}
	want := []string{
		"count: --kind=count --db-ps-mode=disable",
		"count, prepared: --kind=count --db-ps-mode=auto",
		"join: --kind=join --db-ps-mode=disable",
		"join, prepared: --kind=join --db-ps-mode=auto",
	}
	if !slices.Equal(got, want) {
		t.Errorf("loads = %q, want %q", got, want)
	}
}
