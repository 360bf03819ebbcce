package main

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestRoundsRotateAndDropTheWarmUp(t *testing.T) {
	var order string
	samples, err := runRounds([]target{{name: "a"}, {name: "b"}, {name: "c"}}, 2, loadSpec{}, io.Discard,
		func(t target, _ loadSpec) (sample, error) {
			order += t.name
			return sample{perSecond: float64(len(order))}, nil
		})
	if want := "abc" + "abc" + "bca"; err != nil || order != want {
		t.Errorf("order = %s, %v; want %s", order, err, want)
	}
	want := map[string][]sample{"a": atRates(4, 9), "b": atRates(5, 7), "c": atRates(6, 8)}
	if !reflect.DeepEqual(samples, want) {
		t.Errorf("samples = %v, want %v", samples, want)
	}
}

func TestAFailedMeasurementFailsTheRun(t *testing.T) {
	lost := errors.New("connection lost")
	_, err := runRounds([]target{{name: carpool}}, 1, loadSpec{duration: 5 * time.Second}, io.Discard,
		func(_ target, load loadSpec) (sample, error) {
			if load.duration == warmUp {
				return sample{}, nil
			}
			return sample{}, lost
		})
	if !errors.Is(err, lost) || !strings.Contains(err.Error(), "round 1, carpool") {
		t.Errorf("error = %v, want the cause, the round and the target", err)
	}
}

func TestABaselineIsCompared(t *testing.T) {
	var progress strings.Builder
	measured := map[string]sample{baseline: {perSecond: 100, proxyMicros: 4, serverMicros: 6}, carpool: {perSecond: 90, proxyMicros: 6, serverMicros: 6}}
	_, err := runRounds([]target{{name: baseline}, {name: carpool}}, 1, loadSpec{}, &progress,
		func(t target, _ loadSpec) (sample, error) { return measured[t.name], nil })
	if got := progress.String(); err != nil || !strings.Contains(got, "0.900× its rate") || !strings.Contains(got, "1.200× its CPU") {
		t.Errorf("printed %q, with error %v", got, err)
	}
}

func TestCPUPerQuery(t *testing.T) {
	before, after := 1500*time.Millisecond, 2500*time.Millisecond
	got := newSample(loadResult{queries: 100_000}, cpuUsed{proxy: before}, cpuUsed{proxy: after, server: 3 * time.Second})
	if want := (sample{proxyMicros: 10, serverMicros: 30}); got != want {
		t.Errorf("sample = %+v, want %+v", got, want)
	}
}
