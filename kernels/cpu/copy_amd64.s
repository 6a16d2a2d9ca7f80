#include "go_asm.h"
#include "textflag.h"
#include "macros_amd64.h"

#define PREFETCH_AHEAD 256
// The hardware's prefetcher restarts at every page.
#define SOURCE_AHEAD 2048

// func scatterAVX2(dsts [][]byte, src *byte, start, end int)
TEXT ·scatterAVX2(SB), NOSPLIT, $0-48
	MOVQ  dsts_base+0(FP), R8
	MOVQ  dsts_len+8(FP), R9
	MOVQ  src+24(FP), SI
	MOVQ  start+32(FP), BX
	MOVQ  end+40(FP), CX
	IMULQ $SLICE_HEADER, R9
	ADDQ  R8, R9

step:
	VMOVDQU (SI)(BX*1), Y0
	VMOVDQU 32(SI)(BX*1), Y1
	VMOVDQU 64(SI)(BX*1), Y2
	VMOVDQU 96(SI)(BX*1), Y3
	MOVQ    R8, DX

destination:
	// Stores miss one after another, whereas prefetches miss side by side.
	MOVQ       (DX), DI
	ADDQ       BX, DI
	PREFETCHT0 PREFETCH_AHEAD(DI)
	PREFETCHT0 (PREFETCH_AHEAD+64)(DI)
	VMOVDQU    Y0, (DI)
	VMOVDQU    Y1, 32(DI)
	VMOVDQU    Y2, 64(DI)
	VMOVDQU    Y3, 96(DI)
	ADDQ       $SLICE_HEADER, DX
	CMPQ       DX, R9
	JNE        destination

	ADDQ $const_scatterStep, BX
	CMPQ BX, CX
	JNE  step

	VZEROUPPER
	RET

// func streamAVX2(dst, src *byte, n int)
TEXT ·streamAVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	XORL BX, BX

	PCALIGN $32

line:
	PREFETCHT0 SOURCE_AHEAD(SI)(BX*1)
	VMOVDQU    (SI)(BX*1), Y0
	VMOVDQU    32(SI)(BX*1), Y1
	VMOVNTDQ   Y0, (DI)(BX*1)
	VMOVNTDQ   Y1, 32(DI)(BX*1)
	ADDQ       $const_cacheLine, BX
	CMPQ       BX, CX
	JNE        line

	VZEROUPPER
	RET

// func moveString(dst, src *byte, n int)
TEXT ·moveString(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	REP; MOVSB
	RET

// func fenceStreams()
TEXT ·fenceStreams(SB), NOSPLIT, $0-0
	SFENCE
	RET
