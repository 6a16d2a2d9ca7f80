// Command gen writes the C++ headers that mirror package abi.
package main

import (
	"log"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: gen PE_HEADER DISPATCH_HEADER (run it through go generate)")
	}
	headers, err := render(".")
	if err != nil {
		log.Fatal(err)
	}
	for i, header := range headers {
		if err := os.WriteFile(os.Args[1+i], header, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
