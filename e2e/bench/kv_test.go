package main

import "testing"

const valkeyReport = `====== GET key:__rand_int__ ======
  200000 requests completed in 2.00 seconds

Latency by percentile distribution:
50.000% <= 0.247 milliseconds (cumulative count 100000)
99.219% <= 0.903 milliseconds (cumulative count 198438)
99.805% <= 1.503 milliseconds (cumulative count 199610)
99.902% <= 2.007 milliseconds (cumulative count 199805)
100.000% <= 9.007 milliseconds (cumulative count 200000)

Summary:
  throughput summary: 100000.00 requests per second`

func TestValkeyBenchmarkReports(t *testing.T) {
	got, err := parseValkeyBenchmark(valkeyReport)
	if want := (loadResult{queries: 200_000, perSecond: 100_000, p99Millis: 0.903, p999Millis: 2.007}); err != nil || got != want {
		t.Errorf("result = %+v, %v; want %+v", got, err, want)
	}
	for _, report := range []string{"", "Error from server: OOM\n" + valkeyReport} {
		if _, err := parseValkeyBenchmark(report); err == nil {
			t.Errorf("%.30q passed for a measurement", report)
		}
	}
}
