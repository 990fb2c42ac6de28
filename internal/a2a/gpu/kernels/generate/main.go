// Generate compiles kernels.cu to PTX, with no GPU. Its arguments are NVRTC's library and the folder to
// write to; scripts/tools.sh installs the first.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"plateau/internal/a2a/native"
)

type compiler struct {
	Describe func(code int32) string                                                          `c:"nvrtcGetErrorString"`
	Create   func(program *uintptr, source, name string, headers int32, texts, names uintptr) `c:"nvrtcCreateProgram"`
	Compile  func(program uintptr, count int32, options []*byte)                              `c:"nvrtcCompileProgram"`
	LogSize  func(program uintptr, size *int)                                                 `c:"nvrtcGetProgramLogSize"`
	Log      func(program uintptr, text []byte)                                               `c:"nvrtcGetProgramLog"`
	PTXSize  func(program uintptr, size *int)                                                 `c:"nvrtcGetPTXSize"`
	PTX      func(program uintptr, text []byte)                                               `c:"nvrtcGetPTX"`
}

const heading = "// Code generated from kernels.cu by `go generate`. DO NOT EDIT.\n"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate LIBNVRTC FOLDER (for go generate, first source scripts/tools.sh)")
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(library, dir string) error {
	source, err := os.ReadFile("kernels.cu")
	if err != nil {
		return err
	}
	var nvrtc compiler
	var calls native.Calls
	if err := calls.Load(&nvrtc, &nvrtc.Describe, "NVRTC", library); err != nil {
		return err
	}
	for _, architecture := range []string{"compute_70", "compute_90"} {
		var program uintptr
		text := func(measure func(uintptr, *int), read func(uintptr, []byte)) []byte {
			size := 0
			measure(program, &size)
			room := make([]byte, size)
			read(program, room)
			return bytes.TrimRight(room, "\x00\n")
		}
		nvrtc.Create(&program, string(source), "kernels.cu", 0, 0, 0)
		nvrtc.Compile(program, 2, []*byte{&[]byte("--std=c++17\x00")[0], &[]byte("--gpu-architecture=" + architecture + "\x00")[0]})
		ptx := text(nvrtc.PTXSize, nvrtc.PTX)
		err := calls.Err()
		if warnings := text(nvrtc.LogSize, nvrtc.Log); err != nil || len(warnings) > 0 {
			return fmt.Errorf("kernels.cu does not compile cleanly (%w):\n%s", err, warnings)
		}
		if err := os.WriteFile(filepath.Join(dir, architecture+".ptx"), fmt.Appendf(nil, "%s%s\n", heading, ptx), 0o666); err != nil {
			return err
		}
	}
	return nil
}
