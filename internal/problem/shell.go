package problem

import "strings"

// ShellWord spells one argument of a command in a way out, so that it can be pasted whatever it holds.
func ShellWord[S ~string](word S) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./@+:,=-"
	if word != "" && strings.Trim(string(word), plain) == "" {
		return string(word)
	}
	return "'" + strings.ReplaceAll(string(word), "'", `'\''`) + "'"
}
