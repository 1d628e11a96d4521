// Package esbuild turns single TypeScript files into JavaScript, with esbuild's library. It reads
// no file and resolves no import.
//
// The library runs in a child process, which is gitfn's own executable under another name. Its
// parser is recursive and cannot be interrupted, so one odd file could otherwise end the server.
package esbuild

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/evanw/esbuild/pkg/api"
)

const (
	processName = "gitfn-typescript"
	maxStack    = 64 << 20
	// maxFaults is how many of a file's faults are reported.
	maxFaults = 5
)

// ErrTooDeep says that a file is nested too deeply for the parser.
var ErrTooDeep = errors.New("a file is nested too deeply")

// Job is one file to compile.
type Job struct {
	// Name is what faults call the file, and MapName what its source map does.
	Name, MapName string
	Text          string
	Tsconfig      string
	// CommonJS turns imports and exports into require and module.exports.
	CommonJS       bool
	Banner, Footer string
	// Define replaces globals by other names.
	Define map[string]string
}

// Result is the outcome of a Job.
type Result struct {
	// Code ends with its source map. Each statement starts a line, and no string spans two.
	Code string
	// Faults holds lines of the form FILE:LINE:COLUMN: cause.
	Faults []string
	// AwaitsAtTop says that a top-level await is among the faults, as CommonJS cannot have one.
	AwaitsAtTop bool
}

// Process is a running compiler. It is not safe for concurrent use.
type Process struct {
	command *exec.Cmd
	input   io.Closer
	encoder *gob.Encoder
	decoder *gob.Decoder
	stderr  bytes.Buffer
}

// Start starts a compiler, which is killed if ctx ends. The caller must close it.
func Start(ctx context.Context) (_ *Process, err error) {
	self := "/proc/self/exe" // It stays this program, even after an upgrade has replaced the file.
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	p := &Process{command: exec.CommandContext(ctx, self)}
	p.command.Args, p.command.Env = []string{processName}, []string{"GOTRACEBACK=none"}
	p.command.Stderr = &p.stderr
	input, inputErr := p.command.StdinPipe()
	output, outputErr := p.command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, p.command.Start()); err != nil {
		return nil, fmt.Errorf("start the TypeScript compiler: %w", err)
	}
	p.input, p.encoder, p.decoder = input, gob.NewEncoder(input), gob.NewDecoder(output)
	return p, nil
}

// Compile returns a Result for each Job. After an error, the Process can only be closed.
func (p *Process) Compile(jobs []Job) (results []Result, err error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	if err = p.encoder.Encode(jobs); err == nil {
		err = p.decoder.Decode(&results)
	}
	if err == nil {
		return results, nil
	}
	if p.Close(); strings.Contains(p.stderr.String(), "stack overflow") {
		return nil, ErrTooDeep
	}
	return nil, fmt.Errorf("the TypeScript compiler ended (%s): %w", p.command.ProcessState, err)
}

// Close ends the process, and waits for it.
func (p *Process) Close() {
	_ = p.input.Close()
	_ = p.command.Wait() // Compile has reported any failure that matters.
}

func init() {
	if len(os.Args) > 0 && os.Args[0] == processName {
		serve()
		os.Exit(0)
	}
}

// serve answers batches of jobs until its input ends.
func serve() {
	debug.SetMaxStack(maxStack)
	decoder, encoder := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var jobs []Job
		if decoder.Decode(&jobs) != nil {
			return
		}
		results := make([]Result, len(jobs))
		workers := min(runtime.GOMAXPROCS(0), 4)
		var group sync.WaitGroup
		for first := range workers {
			group.Go(func() {
				for i := first; i < len(jobs); i += workers {
					results[i] = compile(jobs[i])
				}
			})
		}
		if group.Wait(); encoder.Encode(results) != nil {
			return
		}
	}
}

var loaders = map[string]api.Loader{
	".ts": api.LoaderTS, ".mts": api.LoaderTS, ".cts": api.LoaderTS, ".tsx": api.LoaderTSX,
	".js": api.LoaderJS, ".mjs": api.LoaderJS, ".cjs": api.LoaderJS, ".json": api.LoaderJSON,
}

func compile(job Job) (result Result) {
	// With any define, esbuild makes its table of globals anew, which takes longer than most files.
	maps.DeleteFunc(job.Define, func(name, _ string) bool {
		return !strings.Contains(job.Text, name[strings.LastIndex(name, ".")+1:])
	})
	options := api.TransformOptions{
		Loader: loaders[path.Ext(job.Name)], Sourcefile: job.MapName, TsconfigRaw: job.Tsconfig,
		Banner: job.Banner, Footer: job.Footer, Define: job.Define,
		Platform: api.PlatformNode, Engines: []api.Engine{{Name: api.EngineNode, Version: "18.20"}},
		// Templates become plain strings, so that text in one cannot be taken for an import.
		Supported: map[string]bool{"template-literal": false},
		Sourcemap: api.SourceMapInline, Charset: api.CharsetUTF8, LogLevel: api.LogLevelSilent,
	}
	switch {
	case job.CommonJS:
		options.Format = api.FormatCommonJS
	case options.Loader == api.LoaderJSON:
		options.Format, options.Sourcemap = api.FormatESModule, api.SourceMapNone
	}
	output := api.Transform(job.Text, options)
	for _, fault := range output.Errors {
		result.AwaitsAtTop = result.AwaitsAtTop || strings.HasPrefix(fault.Text, "Top-level await")
		place := job.Name
		if at := fault.Location; at != nil {
			place = fmt.Sprintf("%s:%d:%d", job.Name, at.Line, at.Column+1)
		}
		if len(result.Faults) < maxFaults {
			result.Faults = append(result.Faults, fmt.Sprintf("%s: %.300s", place, fault.Text))
		}
	}
	result.Code = string(output.Code)
	return result
}
