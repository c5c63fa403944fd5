// Command cases has an apiserver evaluate the cel-spec conformance cases, and prints a JUnit report.
//
//	cases conformance|departures FOLDER < kubeconfig.json
//
// With conformance, each case is a test that passes if the server gives what the specification says.
// With departures, each other case is a test that passes and is named after what the server does instead.
// So a server that accepts what Kubernetes refuses lacks a test that passes on Kubernetes.
package main

import (
	"encoding/xml"
	"fmt"
	"log"
	"os"
)

type report struct {
	XMLName xml.Name `xml:"testsuite"`
	Name    string   `xml:"name,attr"`
	Tests   []test   `xml:"testcase"`
}

type test struct {
	Class   string   `xml:"classname,attr"`
	Name    string   `xml:"name,attr"`
	Failure *failure `xml:"failure"`
}

type failure struct {
	Message string `xml:"message,attr"`
}

func main() {
	if len(os.Args) != 3 || os.Args[1] != "conformance" && os.Args[1] != "departures" {
		log.Fatal("usage: cases conformance|departures FOLDER < kubeconfig.json")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(mode string, folder string) error {
	cases, err := readCases(folder)
	if err != nil {
		return err
	}
	server, err := connect(os.Stdin)
	if err != nil {
		return err
	}
	if err := evaluate(server, cases); err != nil {
		return err
	}

	result := report{Name: mode}
	for _, c := range cases {
		entry := test{Class: c.section, Name: c.name}
		switch {
		case mode == "departures" && c.conforms():
			continue
		case mode == "departures":
			entry.Name += " " + c.verdict
		case !c.conforms():
			entry.Failure = &failure{fmt.Sprintf("%s %s: %s", c.expression, c.verdict, c.reason)}
		}
		result.Tests = append(result.Tests, entry)
	}

	encoder := xml.NewEncoder(os.Stdout)
	encoder.Indent("", "  ")
	return encoder.Encode(result)
}
