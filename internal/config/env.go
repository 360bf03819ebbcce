package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const variableName = `([A-Za-z_][A-Za-z0-9_]*)`

var (
	reference        = regexp.MustCompile(`\$\{` + variableName + `\}`)
	leadingReference = regexp.MustCompile(`^` + reference.String())
	maskedReference  = regexp.MustCompile("\\$\ufdd0" + variableName + "\ufdd1")

	errNotSet = errors.New("is not set")
)

// maskReferences swaps the braces of each ${NAME} for Unicode noncharacters while the YAML is parsed.
// Braces are YAML's own syntax, so {password: ${NAME}} would otherwise need quotes.
func maskReferences(source string) string {
	return reference.ReplaceAllString(source, "$$\ufdd0${1}\ufdd1")
}

func unmaskReferences(text string) string {
	return maskedReference.ReplaceAllString(text, "$${${1}}")
}

// expand replaces each ${NAME} with its value and each $${ with ${. What the
// environment supplies is not read again.
func expand(text string, lookupEnv func(string) (string, bool)) (string, error) {
	if lookupEnv == nil {
		lookupEnv = func(string) (string, bool) { return "", false }
	}
	var out strings.Builder
	for {
		start := strings.Index(text, "${")
		if start < 0 {
			return out.String() + text, nil
		}
		out.WriteString(text[:start])
		if strings.HasSuffix(text[:start], "$") {
			out.WriteByte('{')
			text = text[start+len("${"):]
			continue
		}
		match := leadingReference.FindStringSubmatch(text[start:])
		if match == nil {
			return "", errors.New("${ must start a reference such as ${NAME}; write $${ for a literal ${")
		}
		value, ok := lookupEnv(match[1])
		if !ok {
			return "", fmt.Errorf("the environment variable %s %w", match[1], errNotSet)
		}
		out.WriteString(value)
		text = text[start+len(match[0]):]
	}
}

// escapeReferences returns the text that expand turns into text.
func escapeReferences(text string) string {
	return strings.ReplaceAll(text, "${", "$${")
}
