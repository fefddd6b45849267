// Package bench compares pgtemp with the methods that people write by hand.
//
// `go test -bench . ./bench` runs each contender alone. `make bench` lets them take
// turns, and writes docs/performance.md.
package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Case is one job, and the ways of doing it.
type Case struct {
	Name       string
	Workers    int // goroutines that run cycles at once; zero means one
	Contenders []Contender
}

// Contender is one way of doing a job, on connections of its own.
type Contender struct {
	Name string
	Open func(ctx context.Context, url string) (*Runner, error)
}

// Runner does the job once for each call of Cycle, and fails if the result is wrong.
type Runner struct {
	Cycle func(ctx context.Context, worker, n int) error
	// Before, if set, runs ahead of each cycle and is not timed.
	Before func(ctx context.Context) error

	closers []func()
	next    int
}

// Close closes the runner's connections.
func (r *Runner) Close() {
	for _, closer := range r.closers {
		closer()
	}
}

// Timing is what a contender measured.
type Timing struct {
	Cycle time.Duration // elapsed time for each cycle; with several workers, the inverse of throughput
	P99   time.Duration
}

// Turn runs cycles until enough says so, and returns the time that each took and
// the time that they took together.
func (r *Runner) Turn(ctx context.Context, workers int, enough func(done int, elapsed time.Duration) bool) ([]time.Duration, time.Duration, error) {
	var (
		wg      sync.WaitGroup
		mu      sync.Mutex
		times   []time.Duration
		errs    []error
		untimed time.Duration
	)
	first, start := r.next, time.Now()
	take := func() (n int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if len(errs) > 0 || r.next > first && enough(r.next-first, time.Since(start)-untimed) {
			return 0, false
		}
		r.next++
		return r.next, true
	}
	for worker := range max(workers, 1) {
		wg.Go(func() {
			for n, ok := take(); ok; n, ok = take() {
				var err error
				began := time.Now()
				if r.Before != nil {
					err = r.Before(ctx)
					untimed += time.Since(began)
					began = time.Now()
				}
				if err == nil {
					err = r.Cycle(ctx, worker, n)
				}
				took := time.Since(began)
				mu.Lock()
				times = append(times, took)
				if err != nil {
					errs = append(errs, err)
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return times, time.Since(start) - untimed, errors.Join(errs...)
}

// Warm runs enough cycles for PostgreSQL to settle on its cached plans, unless they are slow.
func (r *Runner) Warm(ctx context.Context, workers int) error {
	_, _, err := r.Turn(ctx, workers, func(done int, elapsed time.Duration) bool {
		return done >= 20*max(workers, 1) || elapsed > time.Duration(300+20*workers)*time.Millisecond
	})
	return err
}

// turnsPerRound keeps turns short, so that the machine's noise falls on all contenders alike.
const turnsPerRound = 6

// Compare lets the contenders take turns, for rounds in which each runs for the given
// length of time or for one cycle. A round gives the mean time of its cycles, so that
// occasional work such as a reset counts. The result is the median round.
func (c Case) Compare(ctx context.Context, url string, rounds int, length time.Duration) (map[string]Timing, error) {
	runners := make([]*Runner, len(c.Contenders))
	for i, contender := range c.Contenders {
		r, err := contender.Open(ctx, url)
		if err == nil {
			defer r.Close()
			err = r.Warm(ctx, c.Workers)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, %s: %w", c.Name, contender.Name, err)
		}
		runners[i] = r
	}
	means, all := make([][]time.Duration, len(runners)), make([][]time.Duration, len(runners))
	for round := range rounds {
		spent, cycles := make([]time.Duration, len(runners)), make([]int, len(runners))
		for turn := range turnsPerRound * len(runners) {
			i := (turn + round) % len(runners)
			if spent[i] >= length {
				continue
			}
			times, elapsed, err := runners[i].Turn(ctx, c.Workers, func(_ int, elapsed time.Duration) bool { return elapsed >= length/turnsPerRound })
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", c.Name, c.Contenders[i].Name, err)
			}
			spent[i], cycles[i], all[i] = spent[i]+elapsed, cycles[i]+len(times), append(all[i], times...)
		}
		for i := range runners {
			means[i] = append(means[i], spent[i]/time.Duration(cycles[i]))
		}
	}
	timings := make(map[string]Timing)
	for i, contender := range c.Contenders {
		slices.Sort(means[i])
		slices.Sort(all[i])
		timings[contender.Name] = Timing{means[i][rounds/2], all[i][len(all[i])*99/100]}
	}
	return timings, nil
}
