package problem

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// maxListed is the number of choices beyond which a list stops being a help.
const maxListed = 12

// Suggest returns the end of a message about a word that is not among the known
// ones: `; did you mean "x"?`, or else the choices if they are few, or nothing.
func Suggest[S ~string](word S, known []S) string {
	if match, ok := Closest(word, known); ok {
		return fmt.Sprintf("; did you mean %q?", match)
	}
	if len(known) == 0 || len(known) > maxListed {
		return ""
	}
	quoted := make([]string, len(known))
	for i, choice := range slices.Sorted(slices.Values(known)) {
		quoted[i] = fmt.Sprintf("%q", choice)
	}
	last := len(quoted) - 1
	if last == 0 {
		return "; use " + quoted[0]
	}
	return "; use " + strings.Join(quoted[:last], ", ") + " or " + quoted[last]
}

// Closest returns the known word of which word is most likely a misspelling.
// Case and separators do not count as differences.
func Closest[S ~string](word S, known []S) (match S, ok bool) {
	// A comparison takes time in the product of the lengths, and a file may hold words of any length.
	const longest = 128
	if len(word) > longest {
		return match, false
	}
	letters := lettersOf(string(word))
	best := min(max(len(letters)/3, 2), len(letters)-1, 4) + 1
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if len(candidate) > longest {
			continue
		}
		if distance := levenshtein.Distance(letters, lettersOf(string(candidate)), nil); distance < best {
			match, ok, best = candidate, true, distance
		}
	}
	return match, ok
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func lettersOf(word string) string { return strings.ToLower(separators.Replace(word)) }
