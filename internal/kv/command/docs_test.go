package command

import (
	"flag"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write the table of commands into the manual")

func TestTheManualListsEveryCommand(t *testing.T) {
	const path = "../../../docs/kv.md"
	table, names := "| Group | Commands |\n|---|---|\n", map[string][]string{}
	for _, g := range groups() {
		for _, cmd := range g.commands {
			names[g.name] = append(names[g.name], cmd.name)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(names)) {
		slices.Sort(names[group])
		var list, container string
		for _, name := range names[group] {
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
	if err == nil && *rewrite {
		page = regexp.MustCompile(`\| Group \| Commands \|\n(\|.*\n)*`).ReplaceAllLiteral(page, []byte(table))
		err = os.WriteFile(path, page, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(page), table) {
		t.Errorf("docs/kv.md should have:\n%s", table)
	}
}
