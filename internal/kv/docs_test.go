package kv_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/kv/command"
)

// With -rewrite it writes the table.
func TestTheManualListsEveryCommand(t *testing.T) {
	const path = "../../docs/kv.md"
	table, groups := "| Group | Commands |\n|---|---|\n", command.Commands()
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		slices.Sort(groups[group])
		var list, container string
		for _, name := range groups[group] {
			switch first, sub, nested := strings.Cut(strings.ToUpper(name), "|"); {
			case nested && first == container:
				list += "/" + sub
			case nested:
				list, container = list+", "+first+" "+sub, first
			default:
				list += ", " + first
			}
		}
		table += "| " + group + " | " + list[len(", "):] + " |\n"
	}
	page, err := os.ReadFile(path)
	must(t, err)
	if *rewrite {
		must(t, os.WriteFile(path, regexp.MustCompile(`\| Group \| Commands \|\n(\|.*\n)*`).ReplaceAllLiteral(page, []byte(table)), 0o600))
	} else if !strings.Contains(string(page), table) {
		t.Errorf("docs/kv.md should have:\n%s", table)
	}
}
