package model

// TerminalSize counts characters.
type TerminalSize struct{ Rows, Columns uint16 }
