// Command report runs the comparison on servers of its own, and writes the figures in
// performance.md and the chart beside it. It is a module apart for the plotting library.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func main() {
	docs := flag.String("docs", "docs", "the folder of performance.md")
	newer := flag.String("pgbin", "", "the programs of the PostgreSQL that runs every case")
	older := flag.String("older", "", "the programs of a second PostgreSQL, for the main cases")
	flag.Parse()
	log.SetFlags(log.Ltime)

	r := &report{ctx: context.Background()}
	err := r.on(*newer, r.memory, r.cycles, r.keySets, r.largeLoads, r.otherLoads, r.writes, r.inputs, r.orms, r.connections, r.wide, r.costs)
	if err == nil {
		err = r.on(*older, r.olderServer)
	}
	if err == nil {
		err = errors.Join(r.write(filepath.Join(*docs, "performance.md")), chart(r.jobs, filepath.Join(*docs, "speedup.png")))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// report gathers Markdown. After a failure, its methods measure nothing more.
type report struct {
	ctx     context.Context
	url     string
	version string
	err     error

	text      strings.Builder
	jobs      []job
	streamMB  float64
	restartMB float64
}

// on runs sections against a fresh server.
func (r *report) on(bin string, sections ...func()) error {
	if err := os.Setenv("PGTEMP_PGBIN", bin); err != nil {
		return err
	}
	server, err := pgtest.NewServer("max_connections=500")
	if err != nil {
		return err
	}
	defer server.Close()
	r.url = server.URL()
	conn, err := pgx.Connect(r.ctx, r.url)
	if err != nil {
		return err
	}
	defer conn.Close(r.ctx)
	r.version = "PostgreSQL " + conn.PgConn().ParameterStatus("server_version")
	log.Print(r.version, ": seeding")
	r.err = bench.Seed(r.ctx, r.url)
	if r.err == nil {
		_, r.err = conn.Exec(r.ctx, "CHECKPOINT")
	}
	for _, section := range sections {
		section()
	}
	return r.err
}

func (r *report) compare(c bench.Case, rounds int, length time.Duration) (t timings) {
	if r.err == nil {
		log.Print(r.version, ": ", c.Name)
		t, r.err = c.Compare(r.ctx, r.url, rounds, length)
	}
	return t
}

func (r *report) write(path string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	cpu := runtime.GOARCH
	if info, err := os.ReadFile("/proc/cpuinfo"); err == nil {
		if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
			cpu = string(model[1])
		}
	}
	figures := fmt.Sprintf("Measured on %d cores (%s), %s, %s, over loopback TCP.\n%s\n", runtime.NumCPU(), cpu, runtime.GOOS, runtime.Version(), &r.text)
	updated, err := splice(string(page), figures)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(updated), 0o644)
}

const opening, closing = "<!-- make bench writes from here -->\n", "<!-- to here -->"

func splice(page, figures string) (string, error) {
	before, rest, _ := strings.Cut(page, opening)
	_, after, ok := strings.Cut(rest, closing)
	if !ok {
		return "", fmt.Errorf("the page lacks the markers %q and %q", opening, closing)
	}
	return before + opening + figures + closing + after, nil
}
