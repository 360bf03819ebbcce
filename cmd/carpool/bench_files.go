package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/carpooldb/carpool/internal/bench/points"
	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/bench/usl"
	"github.com/carpooldb/carpool/internal/textfile"
)

// readInput returns the text of a file or of standard input, as UTF-8.
func readInput(path string) ([]byte, error) {
	in, err := openInput(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer in.Close()
	data, err := io.ReadAll(io.LimitReader(in, report.MaxBytes+1))
	if len(data) > report.MaxBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", report.MaxBytes)
	}
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}

type benchCompareCommand struct {
	Old       string   `arg:"" help:"A file from --out."`
	New       string   `arg:"" optional:"" help:"A later one. Without it, the targets of the one file are compared with its first."`
	Threshold *float64 `placeholder:"PERCENT" help:"Exit with 1 if throughput, or also p99 at a set rate, is worse by more than this."`
}

func (*benchCompareCommand) Help() string {
	return examples("carpool bench compare old.json new.json --threshold 5")
}

func (c *benchCompareCommand) Run() error {
	threshold := *cmp.Or(c.Threshold, new(0.0))
	if err := checkLimits(limit{"threshold", threshold, 0, 10000}); err != nil {
		return err
	}
	var results [2]*report.Result
	for i, path := range []string{c.Old, c.New} {
		if i > 0 && path == "" {
			break
		}
		data, err := readInput(path)
		if err == nil {
			results[i], err = report.Parse(data)
		}
		if err != nil {
			return usageError{fmt.Errorf("%s: %w", path, err)}
		}
	}
	comparison, err := report.Compare(results[0], results[1], threshold)
	if err != nil {
		return usageError{fmt.Errorf("%s: %w", strings.TrimSuffix(c.Old+" and "+c.New, " and "), err)}
	}
	report.Print(os.Stdout, comparison.Tables...)
	warn(comparison.Warnings)
	if c.Threshold != nil && comparison.Failures != nil {
		return fmt.Errorf("not within the threshold of %g%%: %s", threshold, report.Printable(strings.Join(comparison.Failures, "; ")))
	}
	return nil
}

type benchFitCommand struct {
	File    string    `arg:"" optional:"" default:"-" help:"A CSV file with a column of clients and one for each series, or a file from --out. Without it, standard input."`
	Predict []float64 `placeholder:"CLIENTS" help:"Also give the throughput of so many clients."`
	Decimal string    `placeholder:"MARK" help:"The decimal mark, . or , for a table with decimal commas or thousands separators."`
	JSON    bool      `name:"json" help:"Print JSON."`
}

func (*benchFitCommand) Help() string { return examples("carpool bench fit points.csv --predict 1000") }

func (c *benchFitCommand) Run() error {
	for _, clients := range c.Predict {
		if err := checkLimits(limit{"predict", clients, 1, 1e9}); err != nil {
			return err
		}
	}
	if c.Decimal != "" && c.Decimal != "." && c.Decimal != "," {
		return usageError{errors.New("--decimal must be . or ,")}
	}
	fits, err := c.fit()
	if err != nil {
		return usageError{fmt.Errorf("%s: %w", cmp.Or(map[string]string{"-": "standard input"}[c.File], c.File), err)}
	} else if !c.JSON {
		report.Print(os.Stdout, report.FitTable(fits))
		return nil
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(map[string]any{"version": report.Version, "series": fits})
}

// fit fits each series. One that cannot be fitted gets a warning, and it is an error only if none can.
func (c *benchFitCommand) fit() (fits []report.Fit, _ error) {
	table, err := c.read()
	if err != nil {
		return nil, err
	}
	err = errors.New("it has no series")
	for _, series := range table.Series {
		model, failure := usl.Fit(series.Points)
		if failure != nil {
			err = fmt.Errorf("%.40q: %w", series.Name, failure)
			table.Notes = append(table.Notes, err.Error())
			continue
		}
		fit := report.Fit{Name: series.Name, Model: model}
		for _, clients := range c.Predict {
			fit.Predictions = append(fit.Predictions, model.At(clients))
		}
		fits = append(fits, fit)
	}
	if fits == nil {
		return nil, err
	}
	warn(table.Notes)
	return fits, nil
}

func (c *benchFitCommand) read() (*points.Table, error) {
	data, err := readInput(c.File)
	if err != nil {
		return nil, err
	} else if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return points.Parse(string(data), c.Decimal)
	}
	result, err := report.Parse(data)
	if err != nil {
		return nil, err
	} else if result.Rate > 0 {
		return nil, errors.New("its rate was set, so its throughput says nothing of how it scales")
	}
	table := &points.Table{}
	for _, t := range result.Targets {
		table.Series = append(table.Series, points.Series{Name: t.Name, Points: t.Throughput()})
	}
	return table, nil
}
