// Command gen writes the C++ headers that mirror package abi.
package main

import (
	"log"
	"os"
)

func main() {
	headers, err := render("../..") // go generate runs it in the package's folder
	if err != nil {
		log.Fatal(err)
	}
	for path, header := range headers {
		if err := os.WriteFile(path, header, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
