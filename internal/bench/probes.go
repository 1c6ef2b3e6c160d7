package bench

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"

	"github.com/boltwork/boltwork/trace"
)

// Probes names the files for a trace and profiles; an empty name turns one off.
// The second turn writes NAME.2, and so on. No file is ever overwritten.
type Probes struct {
	Trace, CPU, Memory, Mutex string
}

func (p Probes) numbered(turn int) Probes {
	for _, name := range []*string{&p.Trace, &p.CPU, &p.Memory, &p.Mutex} {
		if *name != "" && turn > 1 {
			*name = fmt.Sprintf("%s.%d", *name, turn)
		}
	}
	return p
}

const (
	memoryProfileRate    = 64 << 10 // bytes allocated for each sample
	mutexProfileFraction = 4
)

// A probeSet writes one turn's files. It keeps its errors apart from the
// engine's, since they end the whole run.
type probeSet struct {
	files          Probes
	err            error
	tracer         *trace.Tracer
	traceFile, cpu *os.File
}

func (p *probeSet) note(errs ...error) { p.err = errors.Join(p.err, errors.Join(errs...)) }

// create returns nil if there is no name or no file.
func (p *probeSet) create(name string) *os.File {
	if name == "" {
		return nil
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	p.note(err)
	return f
}

func (p *probeSet) startTrace() *trace.Tracer {
	if p.traceFile = p.create(p.files.Trace); p.traceFile != nil {
		p.tracer = new(trace.Tracer)
		p.note(p.tracer.Start(p.traceFile, trace.Options{Lossless: true}))
	}
	return p.tracer
}

func (p *probeSet) stopTrace() {
	if p.traceFile != nil {
		p.note(p.tracer.Stop(), p.traceFile.Close())
	}
}

func (p *probeSet) startProfiles() {
	if p.files.Memory != "" {
		runtime.MemProfileRate = memoryProfileRate
	}
	if p.files.Mutex != "" {
		runtime.SetMutexProfileFraction(mutexProfileFraction)
	}
	if p.cpu = p.create(p.files.CPU); p.cpu != nil {
		p.note(pprof.StartCPUProfile(p.cpu))
	}
}

func (p *probeSet) stopProfiles() {
	if p.cpu != nil {
		pprof.StopCPUProfile()
		p.note(p.cpu.Close())
	}
	if f := p.create(p.files.Mutex); f != nil {
		runtime.SetMutexProfileFraction(0)
		p.note(pprof.Lookup("mutex").WriteTo(f, 0), f.Close())
	}
	if f := p.create(p.files.Memory); f != nil {
		runtime.GC() // the profile is as old as the last collection
		p.note(pprof.Lookup("allocs").WriteTo(f, 0), f.Close())
		runtime.MemProfileRate = 0
	}
}
