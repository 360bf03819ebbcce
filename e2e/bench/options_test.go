package main

import (
	"io"
	"slices"
	"strings"
	"testing"
)

func TestOptionsNarrowTheRun(t *testing.T) {
	o, err := parseOptions(strings.Fields("-cases kv-unix,lookup,lookup -clients 8,2"), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if len(o.cases) != 2 || !slices.Equal(o.clientsOr(64), []int{8, 2}) {
		t.Errorf("options = %+v", o)
	}
}

func TestBadOptionsAreExplained(t *testing.T) {
	for args, want := range map[string]string{
		"-cases lookups":        `"lookups" is not one of lookup`,
		"-kinds joins":          `"joins" is not one of secondary`,
		"-protocols binary":     `"binary" is not one of text, prepared`,
		"-cases kv -kinds join": "none of the -cases has any of the -kinds",
		"-clients 1,0":          `"0" is not a positive number`,
		"-rounds many":          `"many" is not a positive number`,
		"-duration 0s":          "want whole seconds", // sysbench would run for ever
		"-duration 1500ms":      "want whole seconds",
		"-server postgres":      "want mariadb or mysql",
		"-baseline ./none":      "no such file",
		"lookup":                `unexpected argument "lookup"`,
	} {
		var usage strings.Builder
		if _, err := parseOptions(strings.Fields(args), &usage); err == nil || !strings.Contains(usage.String(), want) {
			t.Errorf("%s: error %v, printed %q; want %q", args, err, &usage, want)
		}
	}
}
