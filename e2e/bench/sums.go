package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// These targets are the same processes as carpool and baseline, measured without the client that makes sums.
const (
	alone         = "alone"
	baselineAlone = "baseline alone"
)

// withAloneTargets lists each build twice. This checkout alone comes first, so ratios are to that.
func withAloneTargets(builds []target) (targets []target) {
	names := map[string]string{carpool: alone, baseline: baselineAlone}
	for _, t := range slices.Backward(builds) {
		t.name = names[t.name]
		targets = append(targets, t)
	}
	return append(targets, builds...)
}

// measureBesideSums takes a measurement while one more client adds up all accounts in a loop.
// Transfers only move money, so a sum that differs from the opening total has seen half a transfer.
func measureBesideSums(ctx context.Context, t target, measure func() (sample, error)) (sample, error) {
	var stop atomic.Bool
	var sums sumCount
	var sumErr error
	var summing sync.WaitGroup
	began := time.Now()
	summing.Go(func() { sums, sumErr = sumUntil(ctx, t.addr, &stop) })
	s, err := measure()
	stop.Store(true)
	summing.Wait()
	if err := errors.Join(err, sumErr); err != nil {
		return sample{}, err
	}
	// The baseline may be a build that does not promise a right sum.
	if sums.wrong > 0 && t.name != baseline {
		return sample{}, fmt.Errorf("%d of %d sums were wrong", sums.wrong, sums.made)
	}
	s.sumsPerSecond = float64(sums.made) / time.Since(began).Seconds()
	s.wrongSumShare = float64(sums.wrong) / float64(sums.made)
	return s, nil
}

type sumCount struct {
	made, wrong int
}

// sumUntil makes at least one sum, and goes on until stop is set.
func sumUntil(ctx context.Context, addr string, stop *atomic.Bool) (count sumCount, err error) {
	db, err := openDB(addr)
	if err != nil {
		return count, err
	}
	defer db.Close()
	for count.made == 0 || !stop.Load() {
		var total int
		bounded, cancel := context.WithTimeout(ctx, stallTimeout)
		err := db.QueryRowContext(bounded, "SELECT SUM(balance) FROM "+database+".accounts").Scan(&total)
		cancel()
		if err != nil {
			return count, fmt.Errorf("add up the accounts: %w", err)
		}
		count.made++
		if total != accountCount*openingBalance {
			count.wrong++
		}
	}
	return count, nil
}

func printSums(w io.Writer, clients int, samples map[string][]sample) {
	for _, name := range []string{baseline, carpool} {
		if len(samples[name]) == 0 {
			continue
		}
		perSecond := medianOf(samples[name], func(s sample) float64 { return s.sumsPerSecond })
		wrongShare := medianOf(samples[name], func(s sample) float64 { return s.wrongSumShare })
		fmt.Fprintf(w, "\nBeside %d clients, %s made %.0f sums a second, of which %.0f%% were wrong.\n", clients, name, perSecond, 100*wrongShare)
	}
}
