// Scratch is a program of someone else's, which uses both public packages.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/rowmap"
)

func main() {
	_, declared := rowmap.NewTable[struct{ ID int }]("things")
	client, err := frame.Dial(context.Background(), os.Args[1], frame.Options{Topic: "load"})
	if err == nil {
		err = client.Submit(context.Background(), []byte("hello"))
	}
	fmt.Println(declared, err)
}
