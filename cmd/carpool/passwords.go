package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/alecthomas/kong"

	"github.com/carpooldb/carpool/internal/config"
)

var (
	// login matches up to the end of the password or token of a URL, or of a DSN such as app:secret@tcp(db).
	login  = regexp.MustCompile(`(?s)^([^/:]*:(?://(?:[^:@]*:)?)?).*@`)
	socket = regexp.MustCompile(`^(--[\w-]+=)?unix:`)
)

func hidePassword(arg string) string {
	if socket.MatchString(arg) {
		return arg
	}
	return login.ReplaceAllString(arg, "${1}password@")
}

// parse reads the arguments, and keeps a password that is given in the wrong place out of its errors. The parser may quote
// any piece of a value, so after a failure the arguments are parsed again with their passwords hidden, and that error is returned.
func parse(args []string) (*kong.Context, error) {
	command, err := newParser().Parse(args)
	if err == nil {
		return command, refuseStrayLogins(command)
	}
	_, err = newParser().Parse(config.Map(args, hidePassword))
	return nil, cmp.Or(err, errors.New("a password is malformed"))
}

// refuseStrayLogins fails if a flag or argument holds a password, since a later message could repeat it.
// It skips the values tagged `private`, which may hold a password or text that looks like one.
func refuseStrayLogins(command *kong.Context) error {
	for _, step := range command.Path {
		value := step.Positional
		if step.Flag != nil {
			value = step.Flag.Value
		}
		if value == nil || value.Tag.Has("private") {
			continue
		}
		texts, _ := value.Target.Interface().([]string)
		if text, ok := value.Target.Interface().(string); ok {
			texts = []string{text}
		}
		for _, text := range texts {
			if hidePassword(text) != text {
				return fmt.Errorf("%s takes no URL or password: %s", value.ShortSummary(), hidePassword(text))
			}
		}
	}
	return nil
}
