package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/send"
)

type sendCommand struct {
	File     string        `arg:"" optional:"" help:"The lines to send. Without it, or with -, standard input."`
	Target   string        `required:"" placeholder:"URL" help:"frame://host:port, or frames://host:port for TLS."`
	Topic    string        `private:"" required:"" placeholder:"NAME" help:"The topic."`
	Token    string        `private:"" secret:"" env:"CARPOOL_TOKEN" help:"The topic's token. The environment keeps it out of the process list."`
	Name     string        `private:"" help:"The client's name, which is stored with its events. The default is a random one."`
	CA       string        `name:"ca" placeholder:"FILE" help:"With frames://, trust these certificates and not the system's."`
	MaxFrame int           `default:"1048576" placeholder:"BYTES" help:"The server's max_frame, if that is not 1048576."`
	Timeout  time.Duration `default:"1m" help:"Give up when no event has been acknowledged for this long."`

	target *url.URL
}

func (c *sendCommand) Validate() (err error) {
	if c.Target == "" {
		return nil // the parser names what is missing
	}
	c.target, err = url.Parse(c.Target)
	switch {
	case err != nil || c.target.Scheme != "frame" && c.target.Scheme != "frames" || c.target.Port() == "" || c.target.User != nil || len(c.target.Path) > 1:
		return errors.New("--target must be frame://host:port or frames://host:port")
	case c.CA != "" && c.target.Scheme != "frames":
		return errors.New("--ca goes with frames://")
	case c.Timeout <= 0:
		return errors.New("--timeout must be more than 0")
	}
	_, err = frame.AppendConn(nil, frame.Login{Topic: c.Topic, Name: c.Name, Token: c.Token})
	return cmp.Or(err, checkLimits(limit{"max-frame", float64(c.MaxFrame), config.MinFrame, config.MaxFrame}))
}

func (c *sendCommand) Run() (err error) {
	opts := send.Options{
		Address: c.target.Host, Timeout: c.Timeout, Progress: os.Stderr,
		Client: frame.Options{Topic: c.Topic, Token: c.Token, Name: c.Name, MaxSize: c.MaxFrame},
	}
	opts.Client.TLS, err = c.tlsSettings()
	if err != nil {
		return err
	}
	in, err := openInput(cmp.Or(c.File, "-"))
	if err != nil {
		return err
	}
	defer in.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	counts, err := send.Lines(ctx, in, opts)
	fmt.Println(counts)
	return err
}

// openInput opens a file, or standard input for the path -.
func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

func (c *sendCommand) tlsSettings() (*tls.Config, error) {
	if c.target.Scheme != "frames" {
		return nil, nil
	} else if c.CA == "" {
		return &tls.Config{}, nil
	}
	text, err := config.ReadFile(c.CA)
	settings := &tls.Config{RootCAs: x509.NewCertPool()}
	if err == nil && !settings.RootCAs.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s has no certificate in PEM", c.CA)
	}
	return settings, err
}

func (*sendCommand) Help() string {
	return examples("carpool send --target frame://127.0.0.1:8888 --topic readings events.jsonl")
}
