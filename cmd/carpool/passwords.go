package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/alecthomas/kong"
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

// parse keeps a login that is given in the wrong place out of every message. An error may quote
// any piece of a value, so a password is removed before the error is made, and not looked for in it.
func parse(args []string) (*kong.Context, error) {
	command, err := newParser().Parse(args)
	if err == nil {
		return command, refuseStrayLogins(command)
	}
	hidden := make([]string, len(args))
	for i, arg := range args {
		hidden[i] = hidePassword(arg)
	}
	_, err = newParser().Parse(hidden)
	return nil, cmp.Or(err, errors.New("a password is malformed"))
}

// refuseStrayLogins passes over the values tagged `private`, which may hold one or look as if they did.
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
