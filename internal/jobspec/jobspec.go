// Package jobspec reads job files, in HCL2 or JSON, into the API's job.
//
// It reads the whole of Nomad's job language and fills in no more than Nomad's
// own parser does. Whether Berth can run the job is the server's call.
package jobspec

import (
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// Input is a job file and the values of its variables. A -var wins over a
// variable file, which wins over the environment.
type Input struct {
	// Name is what messages call the file.
	Name   string
	Source []byte
	// Vars holds the "name=value" of each -var flag.
	Vars     []string
	VarFiles []VarFile
	// Env is in the form of os.Environ. Only NOMAD_VAR_name and BERTH_VAR_name are read.
	Env []string
	// Dir is where the relative paths of file() and its kin start. When it is empty,
	// no function can see the file system.
	Dir string
	// JSON forces the JSON syntax, which is otherwise told by the name or an opening brace.
	JSON bool
}

// VarFile is a file of variable values, in HCL or JSON.
type VarFile struct {
	Name   string
	Source []byte
}

// File is a parsed job file.
type File struct {
	Job *api.Job
	// Submission holds the input verbatim.
	Submission *api.JobSubmission
	Positions  userfile.Positions
}

// Parse reads a job file. The error has one "file:line:col: message" line per mistake.
func Parse(in Input) (_ *File, err error) {
	defer catchOverrun(&err)
	source, err := userfile.NewSource(in.Name, in.Source)
	if err != nil {
		return nil, err
	}
	if in.JSON || source.LooksLikeJSON() {
		return parseJSON(source, in)
	}
	return parseHCL(source, in)
}

func parseJSON(source *userfile.Source, in Input) (*File, error) {
	if len(in.Vars) > 0 || len(in.VarFiles) > 0 {
		return nil, problem.New(problem.Invalid, "%s: a job in JSON has no variables; leave out -var and -var-file", in.Name)
	}
	job, positions, err := decodeJSON(source)
	if err != nil {
		return nil, err
	}
	return &File{Job: job, Positions: positions, Submission: &api.JobSubmission{Source: string(in.Source), Format: "json"}}, nil
}

func parseHCL(source *userfile.Source, in Input) (*File, error) {
	d := newDecoder(newScope(source, in.Dir))
	body, err := d.parseBody(source)
	if err != nil {
		return nil, err
	}
	jobBlock := d.declarations(body)
	flags, err := d.assignVariables(in)
	if err != nil {
		return nil, err
	}
	d.resolveAll()
	var job *api.Job
	if jobBlock != nil {
		job = d.job(jobBlock)
	}
	if err := d.mistakes.Err(); err != nil {
		return nil, err
	}
	var files []string
	for _, file := range in.VarFiles {
		files = append(files, string(file.Source))
	}
	return &File{Job: job, Positions: d.positions, Submission: &api.JobSubmission{
		Source:        string(in.Source),
		Format:        "hcl2",
		VariableFlags: flags,
		Variables:     strings.Join(files, "\n"),
	}}, nil
}
