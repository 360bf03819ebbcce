package probe

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

const (
	maxProfile     = 64 << 20
	profileTimeout = 30 * time.Second // beyond the time that is asked for
)

// A Profiler is a Go program's /debug/pprof.
type Profiler struct{ base url.URL }

// ParseProfiler parses [http://][user:password@]host:port. Its error never quotes the address, which may hold a password.
func ParseProfiler(address string) (*Profiler, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("it must be NAME=http://host:port, with any / ? # or % in a password percent-encoded")
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/debug/pprof") + "/debug/pprof/"
	return &Profiler{*u}, nil
}

func (p *Profiler) CPU(ctx context.Context, seconds int) (*profile.Profile, error) {
	return p.fetch(ctx, "profile", fmt.Sprint("seconds=", seconds), time.Duration(seconds)*time.Second)
}

// Heap returns a heap profile. It asks for a garbage collection first, since only that brings the counts up to date.
func (p *Profiler) Heap(ctx context.Context) (*profile.Profile, error) {
	return p.fetch(ctx, "heap", "gc=1", 0)
}

func (p *Profiler) fetch(ctx context.Context, name, query string, takes time.Duration) (*profile.Profile, error) {
	u := p.base
	u.User = nil
	u.Path += name
	u.RawQuery = query
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	} else if user := p.base.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	client := http.Client{Timeout: takes + profileTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d %s", &u, response.StatusCode, http.StatusText(response.StatusCode))
	}
	var data []byte
	unzipped, err := gzip.NewReader(response.Body)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unzipped, maxProfile+1))
	}
	if err != nil || len(data) > maxProfile {
		return nil, fmt.Errorf("%s is not a profile of up to %d bytes", &u, maxProfile)
	}
	return profile.ParseData(data)
}

// Since returns the difference between two heap profiles. It modifies before.
func Since(before, after *profile.Profile) (*profile.Profile, error) {
	before.Scale(-1)
	return profile.Merge([]*profile.Profile{before, after})
}

// ByFunction sums one kind of sample by the function that it was taken in. It leaves out the profiler's own work.
func ByFunction(p *profile.Profile, kind string) map[string]int64 {
	sums := map[string]int64{}
	column := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == kind })
	for _, sample := range p.Sample {
		if column >= 0 && !slices.ContainsFunc(sample.Location, isProfiling) {
			sums[functionOf(sample)] += sample.Value[column]
		}
	}
	return sums
}

func isProfiling(location *profile.Location) bool {
	return slices.ContainsFunc(location.Line, func(line profile.Line) bool {
		return line.Function != nil && strings.HasPrefix(line.Function.Name, "runtime/pprof.")
	})
}

// functionOf names a sample's function without its import path. For a system call it names the caller, not the stub.
func functionOf(sample *profile.Sample) string {
	suffix := ""
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if line.Function == nil {
				continue
			}
			name := line.Function.Name
			if !strings.Contains(name, "Syscall") {
				return name[strings.LastIndexByte(name[:strings.IndexByte(name+"[", '[')], '/')+1:] + suffix
			}
			suffix = " (system call)"
		}
	}
	return "unknown"
}
