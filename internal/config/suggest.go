package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var leadingWord = regexp.MustCompile(`^[\pL\pN_.-]{0,64}`)

// unknownKey explains a key that is not one of known. Only its first word is
// shown, because "password:secret" without its space is read as one key.
func unknownKey(key string, known []string) string {
	word := leadingWord.FindString(key)
	shown := word
	if word != key {
		shown += "..."
	}
	guess := nearest(word, known)
	if guess == word {
		return fmt.Sprintf("unknown key %q; did you mean %q, then a colon and a space?", shown, guess)
	}
	if editDistance(strings.ToLower(word), guess) <= 1+len(guess)/4 {
		return fmt.Sprintf("unknown key %q; did you mean %q?", shown, guess)
	}
	return fmt.Sprintf("unknown key %q; the nearest is %q (known here: %s)", shown, guess, strings.Join(known, ", "))
}

// nearest returns the first of the candidates that is most like word.
func nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	distance := func(candidate string) int {
		edits := editDistance(word, candidate)
		if len(word) >= 3 && strings.Contains(candidate, word) {
			return min(edits, 2) // "lifetime" is nearer to connection_lifetime than to name
		}
		return edits
	}
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}

// editDistance is the Levenshtein distance between a and b, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
