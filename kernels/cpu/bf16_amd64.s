#include "go_asm.h"
#include "textflag.h"
#include "macros_amd64.h"

// func encodeBF16AVX2(dst *uint16, src *float32, n int)
TEXT ·encodeBF16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	ROUND_SETUP

step:
	VMOVUPS   (SI), Y0
	VMOVUPS   32(SI), Y1
	ROUND_BF16(Y0)
	ROUND_BF16(Y1)
	VPSRLD    $16, Y0, Y0
	VPSRLD    $16, Y1, Y1
	VPACKUSDW Y1, Y0, Y0
	VPERMQ    $0xD8, Y0, Y0 // packing interleaves the 128-bit halves
	VMOVDQU   Y0, (DI)
	ADDQ      $(4*const_convertStep), SI
	ADDQ      $(2*const_convertStep), DI
	SUBQ      $const_convertStep, CX
	JNZ       step

	VZEROUPPER
	RET

// func decodeBF16AVX2(dst *float32, src *uint16, n int)
TEXT ·decodeBF16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

step:
	VPMOVZXWD (SI), Y0
	VPMOVZXWD 16(SI), Y1
	VPSLLD    $16, Y0, Y0
	VPSLLD    $16, Y1, Y1
	VMOVDQU   Y0, (DI)
	VMOVDQU   Y1, 32(DI)
	ADDQ      $(2*const_convertStep), SI
	ADDQ      $(4*const_convertStep), DI
	SUBQ      $const_convertStep, CX
	JNZ       step

	VZEROUPPER
	RET
