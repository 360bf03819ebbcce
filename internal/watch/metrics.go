package watch

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/carpooldb/carpool/internal/self"
	"github.com/carpooldb/carpool/internal/status"
)

const maxScrapes = 8

// Metrics returns the handler for Prometheus. The doors keep plain counters, which are read only during a scrape.
func (w *Watch) Metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{w}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
}

type collector struct{ *Watch }

// Describe names nothing, since which metrics there are depends on the doors.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(to chan<- prometheus.Metric) {
	s := scrape{to, prometheus.Labels{}}
	s.with("version", c.version).gauge("build_info", "Always 1.", 1)
	s.gauge("online", "1 unless the proxy is offline or stopping.", flag(c.online()))
	s.gauge("cores", "The cores that the process may use.", float64(self.Cores))
	for mode, seconds := range self.HostCPU() {
		s.with("mode", mode).counter("host_cpu_seconds", "Time of all the host's cores.", seconds)
	}
	if c.KV != nil {
		s.kv(c.KV(true))
	}
	if c.Topics != nil {
		for _, topic := range c.Topics() {
			s.with("topic", topic.Topic).ingest(topic)
		}
	}
	if c.MySQL != nil {
		nodes, all := c.endpoints()
		deadline := time.Now().Add(maxServerWait)
		c.servers.refresh(nodes)
		c.doubtful.refresh(nodes)
		c.counters.refresh(all)
		s.mysql(c.MySQL)
		for _, ofNode := range c.servers.await(deadline, shownFor) {
			s.servers(ofNode)
		}
		for p, parts := range c.doubtful.await(deadline, shownFor) {
			s.with("node", p.node).doubtful(parts)
		}
		for p, values := range c.counters.await(deadline, shownFor) {
			s.server(p.node, p.server).serverCounters(values)
		}
	}
}

// A scrape sends metrics to Prometheus, each with the same labels.
type scrape struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s scrape) with(name, value string) scrape {
	labels := prometheus.Labels{name: strings.ToValidUTF8(value, "?")}
	maps.Copy(labels, s.labels)
	return scrape{s.to, labels}
}

func (s scrape) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("carpool_"+name, help, nil, s.labels)
}

func (s scrape) gauge(name, help string, value float64) {
	s.to <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value float64) {
	s.to <- prometheus.MustNewConstMetric(s.describe(name+"_total", help), prometheus.CounterValue, value)
}

// histogram sends the buckets from 2^first to 2^last. Bounds and sum are divided by unit.
func (s scrape) histogram(name, help string, c *status.Counts, first, last int, unit float64) {
	buckets := map[float64]uint64{}
	for power := first; power <= last; power++ {
		buckets[float64(uint64(1)<<power)/unit] = c.UpTo(power)
	}
	s.to <- prometheus.MustNewConstHistogram(s.describe(name, help), c.Count(), float64(c.Sum)/unit, buckets)
}

func (s scrape) durations(name, help string, c *status.Counts, first int) {
	const halfMinute = 25
	s.histogram(name+"_duration_seconds", help, c, first, halfMinute, 1e6)
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
