package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// printer writes results to out, and remarks about them to err.
type printer struct {
	out, err io.Writer
	wholeIDs bool
}

func printerOf(c *cli.Command) printer {
	return printer{out: c.Root().Writer, err: c.Root().ErrWriter, wholeIDs: c.Bool("verbose")}
}

// row is a line of a table, or a name and its value.
type row []string

func (p printer) say(format string, args ...any) {
	fmt.Fprintln(p.out, plain(fmt.Sprintf(format, args...)))
}

func (p printer) warn(warning string) { fmt.Fprintln(p.err, "Warning:", plain(warning)) }

// fields prints names with their values, and leaves out those that have none.
func (p printer) fields(rows ...row) {
	w := tabwriter.NewWriter(p.out, 0, 0, 1, ' ', 0)
	for _, r := range rows {
		if r[1] != "" {
			fmt.Fprintf(w, "%s\t= %s\n", oneLine(r[0]), oneLine(r[1]))
		}
	}
	_ = w.Flush()
}

func (p printer) table(header row, rows []row) {
	w := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	for _, r := range append([]row{header}, rows...) {
		cells := make([]string, len(r))
		for i, cell := range r {
			cells[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
}

// listing prints a table, or says that there is nothing of the kind.
func (p printer) listing(kinds string, header row, rows []row) {
	if len(rows) == 0 {
		p.say("No %s", kinds)
		return
	}
	p.table(header, rows)
}

// section prints a table under a title, unless it has no rows.
func (p printer) section(title string, header row, rows []row) {
	if len(rows) > 0 {
		p.say("\n%s", title)
		p.table(header, rows)
	}
}

// waits prints a section of problems, each with its way out.
func (p printer) waits(waits []problem.Problem) {
	if len(waits) > 0 {
		p.say("\nWaiting")
	}
	for _, wait := range waits {
		p.say("%s", describe(wait, "  "))
	}
}

func describe(wait problem.Problem, indent string) string {
	text := oneLine(wait.Summary())
	if wait.WayOut != "" {
		text += "\n" + indent + oneLine(wait.WayOut)
	}
	return text
}

// id shortens a UUID.
func (p printer) id(id string) string {
	if p.wholeIDs {
		return id
	}
	return model.AllocID(id).Short()
}

// oneLine keeps a plugin's or a task's words from breaking the layout or steering the terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// plain is [oneLine] for text that has lines of its own.
func plain(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = oneLine(line)
	}
	return strings.Join(lines, "\n")
}

// rawControls are the control characters that JSON does not demand to be escaped.
var rawControls = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

func printJSON[T any](w io.Writer, value T) error { return encodeJSON(w, value, "    ") }

// printJSONLine is for one value of a stream.
func printJSONLine[T any](w io.Writer, value T) error { return encodeJSON(w, value, "") }

func encodeJSON[T any](w io.Writer, value T, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(rawControls.ReplaceAllFunc(text.Bytes(), func(control []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(control)[0])
	}))
	return err
}

// ago takes nanoseconds since 1970.
func ago(nanos int64) string {
	if nanos <= 0 {
		return ""
	}
	return humanize.Time(time.Unix(0, nanos))
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

func size(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

func ratio[N int | int64](part, whole N) string { return fmt.Sprintf("%d/%d", part, whole) }

func pairs(m map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		all = append(all, key+"="+m[key])
	}
	return strings.Join(all, ", ")
}

// listedID is an ID as a listing shows it: with its namespace, if the listing covers all.
func (c *client) listedID(namespace, id string) string {
	if c.everyNamespace() {
		return id + " (" + namespace + ")"
	}
	return id
}

// flagged marks the status of something that waits.
func flagged(status string, waits []problem.Problem) string {
	if len(waits) > 0 {
		return status + " (waiting)"
	}
	return status
}

// terminalOf returns nil for a stream that is no terminal.
func terminalOf[Stream any](stream Stream) *os.File {
	if file, ok := any(stream).(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}
