package main

import (
	"fmt"
	"os"
	"strings"
)

// replaceSection swaps the text from a section's heading, its first line, up to the next heading.
func replaceSection(page, section string) (string, error) {
	heading, _, _ := strings.Cut(section, "\n")
	before, rest, found := strings.Cut(page, "\n"+heading+"\n")
	if !found {
		return "", fmt.Errorf("it has no heading %q", heading)
	}
	if _, after, more := strings.Cut(rest, "\n#"); more {
		section += "\n#" + after
	}
	return before + "\n" + section, nil
}

func updatePage(path, section string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	updated, err := replaceSection(string(page), section)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(updated), 0o644)
}
