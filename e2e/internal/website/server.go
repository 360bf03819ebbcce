package website

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// A Server is a web server on loopback.
type Server struct {
	url     string
	process *Process
}

var serverURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// Serve starts a process that listens, prints its URL in a line on standard error, and prints nothing more.
func (p *Process) Serve() (*Server, error) {
	stderr, err := p.Cmd.StderrPipe()
	if err == nil {
		err = p.Cmd.Start()
	}
	if err != nil {
		os.RemoveAll(p.dir)
		return nil, err
	}
	line, _ := bufio.NewReader(stderr).ReadString('\n') // A process that has ended gives no URL either.
	s := &Server{url: serverURL.FindString(line), process: p}
	if s.url == "" {
		s.Stop()
		return nil, fmt.Errorf("the web server did not listen, and printed %q", line)
	}
	return s, nil
}

func (s *Server) Stop() {
	_ = s.process.Cmd.Process.Kill() // This fails only if the process has exited already.
	_ = s.process.Cmd.Wait()
	os.RemoveAll(s.process.dir)
}

func (s *Server) Get(ctx context.Context, visit Visit) (string, error) {
	return s.request(ctx, http.MethodGet, visit, nil, http.StatusOK)
}

// Post submits a form that the site answers with a redirection.
func (s *Server) Post(ctx context.Context, visit Visit, form url.Values) error {
	_, err := s.request(ctx, http.MethodPost, visit, form, http.StatusFound)
	return err
}

func (s *Server) request(ctx context.Context, method string, visit Visit, form url.Values, wantStatus int) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+visit.Path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	// Every server of a site goes by one name, so that all render the same links and get the same cookies.
	request.Host = "localhost"
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	client := http.Client{
		Jar:           visit.Cookies,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = s.process.checkLog()
	}
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", method, visit.Path, err)
	}
	if response.StatusCode != wantStatus {
		return "", fmt.Errorf("%s %s: %s\n%.5000s", method, visit.Path, response.Status, body)
	}
	return string(body), nil
}
