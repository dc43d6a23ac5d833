package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/volspec"
)

// maxInput stops the reading of an endless input. The parsers refuse far less.
const maxInput = 16 << 20

const stdinName = "<stdin>"

// readInput reads a file, or standard input for "-", and returns what to call it.
func (c *client) readInput(path string) (name string, source []byte, err error) {
	if path == "-" {
		source, err = readBounded(c.stdin)
		return stdinName, source, err
	}
	source, err = readFile(path)
	return path, source, err
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

func readBounded(input io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(input, maxInput)) }

func jobFileFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "var", Usage: "set a variable, as `NAME=VALUE`"},
		&cli.StringSliceFlag{Name: "var-file", Usage: "read variables from `FILE`"},
		&cli.BoolFlag{Name: "json", Usage: "read the job as JSON"},
	}
}

// readJob parses the job that the command line names.
func (c *client) readJob() (file *jobspec.File, err error) {
	input := jobspec.Input{Vars: c.cmd.StringSlice("var"), Env: os.Environ(), Dir: filepath.Dir(c.arg(0)), JSON: c.cmd.Bool("json")}
	if input.Name, input.Source, err = c.readInput(c.arg(0)); err != nil {
		return nil, err
	}
	for _, path := range c.cmd.StringSlice("var-file") {
		name, source, err := c.readInput(path)
		if err != nil {
			return nil, err
		}
		input.VarFiles = append(input.VarFiles, jobspec.VarFile{Name: name, Source: source})
	}
	return jobspec.Parse(input)
}

// readCheckedJob also prints the warnings about the job, and returns them.
func (c *client) readCheckedJob() (*jobspec.File, nomadcompat.Findings, error) {
	file, err := c.readJob()
	if err != nil {
		return nil, nil, err
	}
	findings, err := c.checkJob(file)
	return file, findings, err
}

// checkJob makes the agent's own checks here, where each finding has a place in the file.
// They get a copy that has been through JSON, so that they see what the agent will.
func (c *client) checkJob(file *jobspec.File) (nomadcompat.Findings, error) {
	var sent api.Job
	encoded, err := json.Marshal(file.Job)
	if err == nil {
		err = json.Unmarshal(encoded, &sent)
	}
	if err != nil {
		return nil, fmt.Errorf("encode the job: %w", err)
	}
	if sent.Namespace != nil {
		if err := c.enterNamespace(*sent.Namespace); err != nil {
			return nil, err
		}
	}
	spec, findings := nomadcompat.ToJob(&sent)
	if err := c.report(findings, file.Positions); err != nil {
		return nil, err
	}
	file.Job.ID = &spec.Key.ID // A job in JSON may give only its name.
	return findings, nil
}

// enterNamespace moves the client to the namespace that a file names, which wins over the environment.
func (c *client) enterNamespace(inFile string) error {
	switch inFlag := c.cmd.String("namespace"); {
	case inFile == "" || inFile == api.DefaultNamespace:
	case inFlag != "" && inFlag != inFile:
		return fmt.Errorf("the file names the namespace %q, but -namespace names %q", inFile, inFlag)
	default:
		c.namespace = inFile
	}
	return nil
}

// report prints the warnings, and returns the refusals as an error.
func (c *client) report(findings nomadcompat.Findings, positions userfile.Positions) error {
	var refusals []error
	for _, finding := range findings {
		if finding.Refusal {
			refusals = append(refusals, errors.New(positions.Locate(finding)))
		} else {
			c.warn(positions.Locate(finding))
		}
	}
	return errors.Join(refusals...)
}

// reportRest prints those of the agent's warnings that the local findings did not hold.
func (c *client) reportRest(warnings string, reported nomadcompat.Findings) {
	known := strings.Split(strings.Join(reported.Warnings(), "\n"), "\n")
	for warning := range strings.SplitSeq(warnings, "\n") {
		if warning != "" && !slices.Contains(known, warning) {
			c.warn(warning)
		}
	}
}

// readVolume parses a volume's spec, and moves the client to its namespace.
func (c *client) readVolume(path string) (*volspec.File, error) {
	name, source, err := c.readInput(path)
	if err != nil {
		return nil, err
	}
	file, err := volspec.Parse(name, source)
	if err != nil {
		return nil, err
	}
	return file, c.enterNamespace(file.Volume.Namespace)
}
