#include "go_asm.h"
#include "textflag.h"
#include "macros_amd64.h"

// func sumFloat32AVX2(dst *float32, rows [][]float32, n int)
TEXT ·sumFloat32AVX2(SB), NOSPLIT, $0-40
	MOVQ  dst+0(FP), DI
	MOVQ  rows_base+8(FP), R8
	MOVQ  rows_len+16(FP), R9
	MOVQ  n+32(FP), CX
	IMULQ $SLICE_HEADER, R9
	ADDQ  R8, R9
	XORL  BX, BX

step:
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3
	MOVQ   R8, DX

row:
	MOVQ       (DX), SI
	PREFETCHT0 1024(SI)(BX*4)
	PREFETCHT0 1088(SI)(BX*4)
	VADDPS     (SI)(BX*4), Y0, Y0
	VADDPS     32(SI)(BX*4), Y1, Y1
	VADDPS     64(SI)(BX*4), Y2, Y2
	VADDPS     96(SI)(BX*4), Y3, Y3
	ADDQ       $SLICE_HEADER, DX
	CMPQ       DX, R9
	JNE        row

	VMOVUPS Y0, (DI)(BX*4)
	VMOVUPS Y1, 32(DI)(BX*4)
	VMOVUPS Y2, 64(DI)(BX*4)
	VMOVUPS Y3, 96(DI)(BX*4)
	ADDQ    $const_float32Step, BX
	CMPQ    BX, CX
	JNE     step

	VZEROUPPER
	RET

// ONE_NAN gives every NaN in Y0 the bits in Y15. It clobbers Y1.
#define ONE_NAN \
	VCMPPS    $3, Y0, Y0, Y1; \
	VBLENDVPS Y1, Y15, Y0, Y0

// func encodeF16AVX2(dst *uint16, src *float32, n int)
TEXT ·encodeF16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SPLAT(const_float32NaN, X15, Y15)

step:
	VMOVUPS   (SI), Y0
	ONE_NAN
	VCVTPS2PH $0, Y0, (DI)
	ADDQ      $(4*const_f16Step), SI
	ADDQ      $(2*const_f16Step), DI
	SUBQ      $const_f16Step, CX
	JNE       step

	VZEROUPPER
	RET

// func decodeF16AVX2(dst *float32, src *uint16, n int)
TEXT ·decodeF16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SPLAT(const_float32NaN, X15, Y15)

step:
	VCVTPH2PS (SI), Y0
	ONE_NAN
	VMOVUPS   Y0, (DI)
	ADDQ      $(2*const_f16Step), SI
	ADDQ      $(4*const_f16Step), DI
	SUBQ      $const_f16Step, CX
	JNE       step

	VZEROUPPER
	RET
