package config

import (
	"os"
	"regexp"
	"testing"
)

func readDocs(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// A setting's row is: key, default, accepted values, meaning.
var documentedSetting = regexp.MustCompile("(?m)^\\| `([a-z_]+(?:\\.[a-z_]+)+)` \\| (.*?) \\| (.*?) \\| .+ \\|$")

func TestDocsListEverySettingOnce(t *testing.T) {
	rows := map[string][]string{}
	for _, row := range documentedSetting.FindAllStringSubmatch(readDocs(t), -1) {
		if rows[row[1]] != nil {
			t.Errorf("%s is documented twice", row[1])
		}
		rows[row[1]] = row
	}
	for _, s := range fileSchema.describe("") {
		row := rows[s.path]
		delete(rows, s.path)
		var preset string // stays empty where the docs describe the default in words
		switch {
		case s.required:
			preset = "required"
		case s.preset != "":
			preset = "`" + s.preset + "`"
		}
		if row == nil || row[3] != s.accepts || row[2] != preset && (preset != "" || row[2] == "required") {
			t.Errorf("docs/configuration.md needs the row\n| `%s` | %s | %s | ... |", s.path, preset, s.accepts)
		}
	}
	for path := range rows {
		t.Errorf("%s is documented but does not exist", path)
	}
}
