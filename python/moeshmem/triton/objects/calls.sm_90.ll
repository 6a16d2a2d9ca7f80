; ModuleID = 'python/moeshmem/triton/src/calls.cc'
source_filename = "python/moeshmem/triton/src/calls.cc"
target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

%"struct.moeshmem::Traffic" = type { i64, i64, i64, i64 }
%"struct.moeshmem::Region" = type { i64, i64 }
%"struct.moeshmem::Queue" = type { ptr, ptr, ptr, ptr, i64, i64, i64, i64 }
%"struct.moeshmem::Losses" = type { i64, i64, i64, i64 }
%"struct.moeshmem::Waits" = type { %"struct.moeshmem::Stopwatch", %"struct.moeshmem::Stopwatch", i64 }
%"struct.moeshmem::Stopwatch" = type { i64, i64 }
%"struct.moeshmem::StagingTurns" = type { [32 x %"struct.moeshmem::StagingSlot"], i64 }
%"struct.moeshmem::StagingSlot" = type { i64, i64, i64 }

; Function Attrs: alwaysinline mustprogress nofree norecurse nosync nounwind willreturn memory(read, inaccessiblemem: none, target_mem0: none, target_mem1: none)
define dso_local range(i64 0, 4294967296) i64 @moeshmem_my_pe(i64 %0, i64 %1) local_unnamed_addr #0 {
  %3 = inttoptr i64 %1 to ptr addrspace(1)
  %4 = addrspacecast ptr addrspace(1) %3 to ptr
  %5 = getelementptr inbounds nuw i8, ptr %4, i64 80
  %6 = load i32, ptr %5, align 8, !tbaa !7
  %7 = zext i32 %6 to i64
  ret i64 %7
}

; Function Attrs: alwaysinline mustprogress nofree norecurse nosync nounwind willreturn memory(read, inaccessiblemem: none, target_mem0: none, target_mem1: none)
define dso_local range(i64 0, 4294967296) i64 @moeshmem_n_pes(i64 %0, i64 %1) local_unnamed_addr #0 {
  %3 = inttoptr i64 %1 to ptr addrspace(1)
  %4 = addrspacecast ptr addrspace(1) %3 to ptr
  %5 = getelementptr inbounds nuw i8, ptr %4, i64 84
  %6 = load i32, ptr %5, align 4, !tbaa !17
  %7 = zext i32 %6 to i64
  ret i64 %7
}

; Function Attrs: alwaysinline mustprogress nofree norecurse nosync nounwind willreturn memory(read, inaccessiblemem: none, target_mem0: none, target_mem1: none)
define dso_local range(i64 0, 2) i64 @moeshmem_is_near(i64 %0, i64 %1, i64 %2) local_unnamed_addr #0 {
  %4 = inttoptr i64 %1 to ptr addrspace(1)
  %5 = addrspacecast ptr addrspace(1) %4 to ptr
  %6 = getelementptr inbounds nuw i8, ptr %5, i64 84
  %7 = load i32, ptr %6, align 4, !tbaa !17
  %8 = zext i32 %7 to i64
  %9 = icmp ult i64 %2, %8
  br i1 %9, label %10, label %19

10:                                               ; preds = %3
  %11 = trunc nuw i64 %2 to i32
  %12 = getelementptr inbounds nuw i8, ptr %5, i64 92
  %13 = load i32, ptr %12, align 4, !tbaa !18
  %14 = sub i32 %11, %13
  %15 = getelementptr inbounds nuw i8, ptr %5, i64 96
  %16 = load i32, ptr %15, align 8, !tbaa !19
  %17 = icmp ult i32 %14, %16
  %18 = zext i1 %17 to i64
  br label %19

19:                                               ; preds = %10, %3
  %20 = phi i64 [ 0, %3 ], [ %18, %10 ]
  ret i64 %20
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local i64 @moeshmem_ptr(i64 %0, i64 %1, i64 %2, i64 %3) local_unnamed_addr #1 {
  %5 = inttoptr i64 %1 to ptr addrspace(1)
  %6 = addrspacecast ptr addrspace(1) %5 to ptr
  %7 = getelementptr inbounds nuw i8, ptr %6, i64 84
  %8 = load i32, ptr %7, align 4, !tbaa !17
  %9 = zext i32 %8 to i64
  %10 = icmp ult i64 %3, %9
  br i1 %10, label %11, label %21

11:                                               ; preds = %4
  %12 = load ptr, ptr %6, align 8, !tbaa !20
  %13 = getelementptr inbounds nuw i8, ptr %12, i64 236824
  %14 = load i64, ptr %13, align 8, !tbaa !21
  %15 = getelementptr inbounds nuw i8, ptr %12, i64 236832
  %16 = load i64, ptr %15, align 8, !tbaa !21
  %17 = sub i64 %2, %14
  %18 = icmp ugt i64 %17, 4095
  %19 = icmp ugt i64 %16, %17
  %20 = select i1 %18, i1 %19, i1 false
  br i1 %20, label %54, label %21

21:                                               ; preds = %4, %11
  %22 = getelementptr inbounds nuw i8, ptr %6, i64 32
  %23 = load ptr, ptr %22, align 8, !tbaa !22
  %24 = getelementptr inbounds nuw i8, ptr %23, i64 4
  %25 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %24) #6, !srcloc !23
  %26 = getelementptr inbounds nuw i8, ptr %6, i64 40
  %27 = load ptr, ptr %26, align 8, !tbaa !24
  %28 = add i32 %25, 1
  %29 = cmpxchg ptr %27, i32 %25, i32 %28 seq_cst seq_cst, align 4
  %30 = extractvalue { i32, i1 } %29, 1
  br i1 %30, label %31, label %37

31:                                               ; preds = %21
  %32 = select i1 %10, i32 65, i32 64
  %33 = getelementptr inbounds nuw i8, ptr %23, i64 12
  store i32 %32, ptr %33, align 4, !tbaa !25
  %34 = select i1 %10, i64 %2, i64 %3
  %35 = getelementptr inbounds nuw i8, ptr %23, i64 24
  store i64 %34, ptr %35, align 8, !tbaa !27
  %36 = getelementptr inbounds nuw i8, ptr %23, i64 32
  store i64 1, ptr %36, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %23, i32 %28) #6, !srcloc !29
  br label %39

37:                                               ; preds = %21
  %38 = getelementptr inbounds nuw i8, ptr %23, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %38, i32 1) #6, !srcloc !30
  br label %39

39:                                               ; preds = %37, %31
  %40 = getelementptr inbounds nuw i8, ptr %23, i64 48
  %41 = load i32, ptr %40, align 8, !tbaa !31
  %42 = icmp eq i32 %41, 0
  br i1 %42, label %118, label %43

43:                                               ; preds = %39
  %44 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %45 = getelementptr inbounds nuw i8, ptr %23, i64 52
  br label %46

46:                                               ; preds = %49, %43
  %47 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %45) #6, !srcloc !33
  %48 = icmp eq i32 %47, 0
  br i1 %48, label %49, label %53

49:                                               ; preds = %46
  %50 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %51 = sub i64 %50, %44
  %52 = icmp ult i64 %51, 5000000000
  br i1 %52, label %46, label %53, !llvm.loop !34

53:                                               ; preds = %46, %49
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %118

54:                                               ; preds = %11
  %55 = trunc nuw i64 %3 to i32
  %56 = getelementptr inbounds nuw i8, ptr %6, i64 92
  %57 = load i32, ptr %56, align 4, !tbaa !18
  %58 = sub i32 %55, %57
  %59 = getelementptr inbounds nuw i8, ptr %6, i64 96
  %60 = load i32, ptr %59, align 8, !tbaa !19
  %61 = icmp ult i32 %58, %60
  br i1 %61, label %62, label %86

62:                                               ; preds = %54
  %63 = inttoptr i64 %2 to ptr addrspace(1)
  %64 = addrspacecast ptr addrspace(1) %63 to ptr
  %65 = getelementptr inbounds nuw i8, ptr %6, i64 24
  %66 = load ptr, ptr %65, align 8, !tbaa !38
  %67 = load i32, ptr %66, align 4, !tbaa !3
  %68 = icmp eq i32 %67, 0
  %69 = ptrtoint ptr %64 to i64
  %70 = getelementptr inbounds nuw i8, ptr %6, i64 104
  %71 = getelementptr inbounds nuw i8, ptr %6, i64 80
  %72 = load i32, ptr %71, align 8, !tbaa !7
  %73 = sub i32 %72, %57
  %74 = zext i32 %73 to i64
  %75 = getelementptr inbounds nuw ptr, ptr %70, i64 %74
  %76 = load ptr, ptr %75, align 8, !tbaa !39
  %77 = ptrtoint ptr %76 to i64
  %78 = zext i32 %58 to i64
  %79 = getelementptr inbounds nuw ptr, ptr %70, i64 %78
  %80 = load ptr, ptr %79, align 8, !tbaa !39
  %81 = sub i64 %69, %77
  %82 = getelementptr inbounds nuw i8, ptr %80, i64 %81
  %83 = addrspacecast ptr %82 to ptr addrspace(1)
  %84 = ptrtoint ptr addrspace(1) %83 to i64
  %85 = select i1 %68, i64 %84, i64 %2
  br label %118

86:                                               ; preds = %54
  %87 = getelementptr inbounds nuw i8, ptr %6, i64 32
  %88 = load ptr, ptr %87, align 8, !tbaa !22
  %89 = getelementptr inbounds nuw i8, ptr %88, i64 4
  %90 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %89) #6, !srcloc !23
  %91 = getelementptr inbounds nuw i8, ptr %6, i64 40
  %92 = load ptr, ptr %91, align 8, !tbaa !24
  %93 = add i32 %90, 1
  %94 = cmpxchg ptr %92, i32 %90, i32 %93 seq_cst seq_cst, align 4
  %95 = extractvalue { i32, i1 } %94, 1
  br i1 %95, label %96, label %101

96:                                               ; preds = %86
  %97 = getelementptr inbounds nuw i8, ptr %88, i64 12
  store i32 66, ptr %97, align 4, !tbaa !25
  %98 = getelementptr inbounds nuw i8, ptr %88, i64 16
  store i32 %55, ptr %98, align 8, !tbaa !40
  %99 = getelementptr inbounds nuw i8, ptr %88, i64 20
  store i32 0, ptr %99, align 4, !tbaa !41
  %100 = getelementptr inbounds nuw i8, ptr %88, i64 24
  store i64 0, ptr %100, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %88, i32 %93) #6, !srcloc !29
  br label %103

101:                                              ; preds = %86
  %102 = getelementptr inbounds nuw i8, ptr %88, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %102, i32 1) #6, !srcloc !30
  br label %103

103:                                              ; preds = %101, %96
  %104 = getelementptr inbounds nuw i8, ptr %88, i64 48
  %105 = load i32, ptr %104, align 8, !tbaa !31
  %106 = icmp eq i32 %105, 0
  br i1 %106, label %118, label %107

107:                                              ; preds = %103
  %108 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %109 = getelementptr inbounds nuw i8, ptr %88, i64 52
  br label %110

110:                                              ; preds = %113, %107
  %111 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %109) #6, !srcloc !33
  %112 = icmp eq i32 %111, 0
  br i1 %112, label %113, label %117

113:                                              ; preds = %110
  %114 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %115 = sub i64 %114, %108
  %116 = icmp ult i64 %115, 5000000000
  br i1 %116, label %110, label %117, !llvm.loop !34

117:                                              ; preds = %113, %110
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %118

118:                                              ; preds = %117, %103, %39, %53, %62
  %119 = phi i64 [ %85, %62 ], [ %2, %39 ], [ %2, %53 ], [ %2, %103 ], [ %2, %117 ]
  ret i64 %119
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_put(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5) local_unnamed_addr #1 {
  %7 = inttoptr i64 %1 to ptr addrspace(1)
  %8 = addrspacecast ptr addrspace(1) %7 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %10 = icmp ne i32 %9, 0
  %11 = getelementptr inbounds nuw i8, ptr %8, i64 84
  %12 = load i32, ptr %11, align 4, !tbaa !17
  %13 = zext i32 %12 to i64
  %14 = icmp ult i64 %5, %13
  br i1 %14, label %15, label %31

15:                                               ; preds = %6
  %16 = icmp eq i64 %4, 0
  br i1 %16, label %1589, label %17

17:                                               ; preds = %15
  %18 = load ptr, ptr %8, align 8, !tbaa !20
  %19 = getelementptr inbounds nuw i8, ptr %18, i64 236824
  %20 = load i64, ptr %19, align 8, !tbaa !21
  %21 = getelementptr inbounds nuw i8, ptr %18, i64 236832
  %22 = load i64, ptr %21, align 8, !tbaa !21
  %23 = sub i64 %2, %20
  %24 = icmp ugt i64 %23, 4095
  %25 = icmp ule i64 %23, %22
  %26 = select i1 %24, i1 %25, i1 false
  %27 = sub nuw i64 %22, %23
  %28 = icmp ule i64 %4, %27
  %29 = select i1 %26, i1 %28, i1 false
  %30 = or i1 %10, %29
  br i1 %30, label %65, label %32

31:                                               ; preds = %6
  br i1 %10, label %1589, label %32

32:                                               ; preds = %31, %17
  %33 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %34 = load ptr, ptr %33, align 8, !tbaa !22
  %35 = getelementptr inbounds nuw i8, ptr %34, i64 4
  %36 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %35) #6, !srcloc !23
  %37 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %38 = load ptr, ptr %37, align 8, !tbaa !24
  %39 = add i32 %36, 1
  %40 = cmpxchg ptr %38, i32 %36, i32 %39 seq_cst seq_cst, align 4
  %41 = extractvalue { i32, i1 } %40, 1
  br i1 %41, label %42, label %48

42:                                               ; preds = %32
  %43 = select i1 %14, i32 65, i32 64
  %44 = getelementptr inbounds nuw i8, ptr %34, i64 12
  store i32 %43, ptr %44, align 4, !tbaa !25
  %45 = select i1 %14, i64 %2, i64 %5
  %46 = getelementptr inbounds nuw i8, ptr %34, i64 24
  store i64 %45, ptr %46, align 8, !tbaa !27
  %47 = getelementptr inbounds nuw i8, ptr %34, i64 32
  store i64 %4, ptr %47, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %34, i32 %39) #6, !srcloc !29
  br label %50

48:                                               ; preds = %32
  %49 = getelementptr inbounds nuw i8, ptr %34, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %49, i32 1) #6, !srcloc !30
  br label %50

50:                                               ; preds = %48, %42
  %51 = getelementptr inbounds nuw i8, ptr %34, i64 48
  %52 = load i32, ptr %51, align 8, !tbaa !31
  %53 = icmp eq i32 %52, 0
  br i1 %53, label %1589, label %54

54:                                               ; preds = %50
  %55 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %56 = getelementptr inbounds nuw i8, ptr %34, i64 52
  br label %57

57:                                               ; preds = %60, %54
  %58 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %56) #6, !srcloc !33
  %59 = icmp eq i32 %58, 0
  br i1 %59, label %60, label %64

60:                                               ; preds = %57
  %61 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %62 = sub i64 %61, %55
  %63 = icmp ult i64 %62, 5000000000
  br i1 %63, label %57, label %64, !llvm.loop !34

64:                                               ; preds = %57, %60
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1589

65:                                               ; preds = %17
  br i1 %29, label %66, label %1589

66:                                               ; preds = %65
  %67 = inttoptr i64 %2 to ptr addrspace(1)
  %68 = addrspacecast ptr addrspace(1) %67 to ptr
  %69 = inttoptr i64 %3 to ptr addrspace(1)
  %70 = addrspacecast ptr addrspace(1) %69 to ptr
  %71 = trunc nuw i64 %5 to i32
  %72 = getelementptr inbounds nuw i8, ptr %8, i64 24
  %73 = load ptr, ptr %72, align 8, !tbaa !38
  %74 = load i32, ptr %73, align 4, !tbaa !3
  %75 = icmp eq i32 %74, 0
  %76 = ptrtoint ptr %68 to i64
  %77 = getelementptr inbounds nuw i8, ptr %8, i64 104
  %78 = getelementptr inbounds nuw i8, ptr %8, i64 80
  %79 = load i32, ptr %78, align 8, !tbaa !7
  %80 = getelementptr inbounds nuw i8, ptr %8, i64 92
  %81 = load i32, ptr %80, align 4, !tbaa !18
  %82 = sub i32 %79, %81
  %83 = zext i32 %82 to i64
  %84 = getelementptr inbounds nuw ptr, ptr %77, i64 %83
  %85 = load ptr, ptr %84, align 8, !tbaa !39
  %86 = ptrtoint ptr %85 to i64
  %87 = sub i32 %71, %81
  %88 = getelementptr inbounds nuw i8, ptr %8, i64 96
  %89 = load i32, ptr %88, align 8, !tbaa !19
  %90 = icmp uge i32 %87, %89
  br i1 %90, label %95, label %91

91:                                               ; preds = %66
  %92 = zext i32 %87 to i64
  %93 = getelementptr inbounds nuw ptr, ptr %77, i64 %92
  %94 = load ptr, ptr %93, align 8, !tbaa !39
  br label %95

95:                                               ; preds = %66, %91
  %96 = phi ptr [ %94, %91 ], [ inttoptr (i64 4611686018427387904 to ptr), %66 ]
  %97 = sub i64 %76, %86
  %98 = getelementptr inbounds nuw i8, ptr %96, i64 %97
  %99 = or i1 %75, %90
  %100 = select i1 %99, ptr %98, ptr %68
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %101 = load i32, ptr %80, align 4, !tbaa !18
  %102 = sub i32 %71, %101
  %103 = load i32, ptr %88, align 8, !tbaa !19
  %104 = icmp ult i32 %102, %103
  br i1 %104, label %105, label %233

105:                                              ; preds = %95
  %106 = getelementptr inbounds nuw i8, ptr %8, i64 48
  %107 = load i64, ptr %106, align 8, !tbaa !43
  %108 = icmp ult i64 %4, %107
  br i1 %108, label %116, label %109

109:                                              ; preds = %105
  %110 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %111 = zext nneg i32 %102 to i64
  %112 = shl nuw i64 1, %111
  %113 = load i64, ptr %110, align 8, !tbaa !44
  %114 = and i64 %113, %112
  %115 = icmp eq i64 %114, 0
  br i1 %115, label %116, label %235

116:                                              ; preds = %105, %109
  %117 = ptrtoint ptr %100 to i64
  %118 = ptrtoint ptr %70 to i64
  %119 = xor i64 %117, %118
  %120 = and i64 %119, 15
  %121 = icmp eq i64 %120, 0
  %122 = and i64 %119, 3
  %123 = icmp eq i64 %122, 0
  %124 = select i1 %123, i64 4, i64 1
  %125 = select i1 %121, i64 16, i64 %124
  %126 = icmp eq i64 %125, 1
  %127 = sub i64 0, %117
  %128 = add nsw i64 %125, -1
  %129 = and i64 %128, %127
  %130 = tail call i64 @llvm.umin.i64(i64 %4, i64 %129)
  %131 = select i1 %126, i64 %4, i64 %130
  %132 = sub i64 %4, %131
  %133 = sub nsw i64 0, %125
  %134 = and i64 %132, %133
  %135 = getelementptr inbounds nuw i8, ptr %100, i64 %131
  %136 = getelementptr inbounds nuw i8, ptr %70, i64 %131
  %137 = zext nneg i32 %9 to i64
  br i1 %121, label %138, label %186

138:                                              ; preds = %116
  %139 = lshr i64 %134, 4
  %140 = icmp samesign ugt i64 %139, %137
  br i1 %140, label %141, label %209

141:                                              ; preds = %138
  %142 = shl i64 %0, 2
  %143 = and i64 %142, 4294967292
  %144 = and i64 %0, 4294967295
  %145 = shl i64 %0, 1
  %146 = and i64 %145, 4294967294
  %147 = mul i64 %0, 3
  %148 = and i64 %147, 4294967295
  br label %149

149:                                              ; preds = %141, %183
  %150 = phi i64 [ %137, %141 ], [ %184, %183 ]
  %151 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %150
  %152 = load <4 x i32>, ptr %151, align 16, !tbaa !45
  %153 = add nuw nsw i64 %150, %144
  %154 = icmp samesign ult i64 %153, %139
  br i1 %154, label %155, label %158

155:                                              ; preds = %149
  %156 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %153
  %157 = load <4 x i32>, ptr %156, align 16, !tbaa !45
  br label %158

158:                                              ; preds = %155, %149
  %159 = phi <4 x i32> [ %157, %155 ], [ zeroinitializer, %149 ]
  %160 = add nuw nsw i64 %150, %146
  %161 = icmp samesign ult i64 %160, %139
  br i1 %161, label %162, label %165

162:                                              ; preds = %158
  %163 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %160
  %164 = load <4 x i32>, ptr %163, align 16, !tbaa !45
  br label %165

165:                                              ; preds = %162, %158
  %166 = phi <4 x i32> [ %164, %162 ], [ zeroinitializer, %158 ]
  %167 = add nuw nsw i64 %150, %148
  %168 = icmp samesign ult i64 %167, %139
  br i1 %168, label %169, label %172

169:                                              ; preds = %165
  %170 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %167
  %171 = load <4 x i32>, ptr %170, align 16, !tbaa !45
  br label %172

172:                                              ; preds = %165, %169
  %173 = phi <4 x i32> [ %171, %169 ], [ zeroinitializer, %165 ]
  %174 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %150
  store <4 x i32> %152, ptr %174, align 16, !tbaa !45
  br i1 %154, label %175, label %177

175:                                              ; preds = %172
  %176 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %153
  store <4 x i32> %159, ptr %176, align 16, !tbaa !45
  br label %177

177:                                              ; preds = %175, %172
  br i1 %161, label %178, label %180

178:                                              ; preds = %177
  %179 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %160
  store <4 x i32> %166, ptr %179, align 16, !tbaa !45
  br label %180

180:                                              ; preds = %178, %177
  br i1 %168, label %181, label %183

181:                                              ; preds = %180
  %182 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %167
  store <4 x i32> %173, ptr %182, align 16, !tbaa !45
  br label %183

183:                                              ; preds = %181, %180
  %184 = add nuw nsw i64 %150, %143
  %185 = icmp samesign ult i64 %184, %139
  br i1 %185, label %149, label %209, !llvm.loop !46

186:                                              ; preds = %116
  %187 = lshr i64 %134, 2
  %188 = icmp samesign ugt i64 %187, %137
  br i1 %188, label %189, label %209

189:                                              ; preds = %186
  %190 = shl i64 %0, 1
  %191 = and i64 %190, 4294967294
  %192 = and i64 %0, 4294967295
  br label %193

193:                                              ; preds = %189, %203
  %194 = phi i64 [ %137, %189 ], [ %207, %203 ]
  %195 = getelementptr inbounds nuw i32, ptr %136, i64 %194
  %196 = load i32, ptr %195, align 4, !tbaa !3
  %197 = add nuw nsw i64 %194, %192
  %198 = icmp samesign ult i64 %197, %187
  br i1 %198, label %199, label %203

199:                                              ; preds = %193
  %200 = getelementptr inbounds nuw i32, ptr %136, i64 %197
  %201 = load i32, ptr %200, align 4, !tbaa !3
  %202 = getelementptr inbounds nuw i32, ptr %135, i64 %194
  store i32 %196, ptr %202, align 4, !tbaa !3
  br label %203

203:                                              ; preds = %193, %199
  %204 = phi i64 [ %197, %199 ], [ %194, %193 ]
  %205 = phi i32 [ %201, %199 ], [ %196, %193 ]
  %206 = getelementptr inbounds nuw i32, ptr %135, i64 %204
  store i32 %205, ptr %206, align 4, !tbaa !3
  %207 = add nuw nsw i64 %194, %191
  %208 = icmp samesign ult i64 %207, %187
  br i1 %208, label %193, label %209, !llvm.loop !47

209:                                              ; preds = %203, %183, %186, %138
  %210 = sub i64 %4, %134
  %211 = icmp ugt i64 %210, %137
  br i1 %211, label %212, label %224

212:                                              ; preds = %209
  %213 = and i64 %0, 4294967295
  br label %214

214:                                              ; preds = %212, %214
  %215 = phi i64 [ %137, %212 ], [ %222, %214 ]
  %216 = icmp ult i64 %215, %131
  %217 = select i1 %216, i64 0, i64 %134
  %218 = add i64 %217, %215
  %219 = getelementptr inbounds nuw i8, ptr %70, i64 %218
  %220 = load i8, ptr %219, align 1, !tbaa !45
  %221 = getelementptr inbounds nuw i8, ptr %100, i64 %218
  store i8 %220, ptr %221, align 1, !tbaa !45
  %222 = add i64 %215, %213
  %223 = icmp ult i64 %222, %210
  br i1 %223, label %214, label %224, !llvm.loop !48

224:                                              ; preds = %214, %209
  br i1 %10, label %232, label %225

225:                                              ; preds = %224
  %226 = load ptr, ptr %8, align 8, !tbaa !20
  %227 = getelementptr inbounds nuw i8, ptr %226, i64 16384
  %228 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %227, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %228, i64 1) #6, !srcloc !49
  %229 = load ptr, ptr %8, align 8, !tbaa !20
  %230 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %229, i64 %5
  %231 = getelementptr inbounds nuw i8, ptr %230, i64 16392
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %231, i64 %4) #6, !srcloc !49
  br label %232

232:                                              ; preds = %225, %224
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br label %1256

233:                                              ; preds = %95
  %234 = icmp ugt i64 %4, 4096
  br i1 %234, label %235, label %589

235:                                              ; preds = %109, %233
  %236 = load ptr, ptr %8, align 8, !tbaa !20
  br i1 %104, label %237, label %239

237:                                              ; preds = %235
  %238 = ptrtoint ptr %70 to i64
  br label %250

239:                                              ; preds = %235
  %240 = getelementptr inbounds nuw i8, ptr %236, i64 236824
  %241 = load i64, ptr %240, align 8, !tbaa !21
  %242 = getelementptr inbounds nuw i8, ptr %236, i64 236832
  %243 = load i64, ptr %242, align 8, !tbaa !21
  %244 = ptrtoint ptr %70 to i64
  %245 = sub i64 %244, %241
  %246 = icmp uge i64 %245, %243
  %247 = sub nuw i64 %243, %245
  %248 = icmp ugt i64 %4, %247
  %249 = select i1 %246, i1 true, i1 %248
  br i1 %249, label %250, label %306

250:                                              ; preds = %237, %239
  %251 = phi i64 [ %238, %237 ], [ %244, %239 ]
  %252 = getelementptr inbounds nuw i8, ptr %236, i64 24576
  %253 = getelementptr inbounds nuw i8, ptr %236, i64 27912
  br label %254

254:                                              ; preds = %302, %250
  %255 = phi i32 [ 0, %250 ], [ %303, %302 ]
  %256 = zext i32 %255 to i64
  %257 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %256
  %258 = load i64, ptr %257, align 8, !tbaa !21
  %259 = getelementptr inbounds nuw i8, ptr %257, i64 8
  %260 = load i64, ptr %259, align 8, !tbaa !21
  %261 = sub i64 %251, %258
  %262 = icmp ult i64 %261, %260
  %263 = sub i64 %260, %261
  %264 = icmp ule i64 %4, %263
  %265 = and i1 %262, %264
  %266 = or disjoint i32 %255, 1
  %267 = zext i32 %266 to i64
  %268 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %267
  %269 = load i64, ptr %268, align 8, !tbaa !21
  %270 = getelementptr inbounds nuw i8, ptr %268, i64 8
  %271 = load i64, ptr %270, align 8, !tbaa !21
  %272 = sub i64 %251, %269
  %273 = icmp ult i64 %272, %271
  %274 = sub i64 %271, %272
  %275 = icmp ule i64 %4, %274
  %276 = and i1 %273, %275
  %277 = or i1 %265, %276
  %278 = or disjoint i32 %255, 2
  %279 = zext i32 %278 to i64
  %280 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %279
  %281 = load i64, ptr %280, align 8, !tbaa !21
  %282 = getelementptr inbounds nuw i8, ptr %280, i64 8
  %283 = load i64, ptr %282, align 8, !tbaa !21
  %284 = sub i64 %251, %281
  %285 = icmp ult i64 %284, %283
  %286 = sub i64 %283, %284
  %287 = icmp ule i64 %4, %286
  %288 = and i1 %285, %287
  %289 = or i1 %277, %288
  %290 = or disjoint i32 %255, 3
  %291 = zext i32 %290 to i64
  %292 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %291
  %293 = load i64, ptr %292, align 8, !tbaa !21
  %294 = getelementptr inbounds nuw i8, ptr %292, i64 8
  %295 = load i64, ptr %294, align 8, !tbaa !21
  %296 = sub i64 %251, %293
  %297 = icmp ult i64 %296, %295
  %298 = sub i64 %295, %296
  %299 = icmp ule i64 %4, %298
  %300 = and i1 %297, %299
  %301 = or i1 %289, %300
  br i1 %301, label %306, label %302

302:                                              ; preds = %254
  %303 = add i32 %255, 4
  %304 = load i32, ptr %253, align 8, !tbaa !50
  %305 = icmp ult i32 %303, %304
  br i1 %305, label %254, label %589, !llvm.loop !54

306:                                              ; preds = %254, %239
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %559, label %307

307:                                              ; preds = %306
  %308 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %309 = ptrtoint ptr %100 to i64
  %310 = ptrtoint ptr %70 to i64
  %311 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %312 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %313

313:                                              ; preds = %515, %307
  %314 = phi i64 [ %4, %307 ], [ %524, %515 ]
  %315 = phi i64 [ 0, %307 ], [ %522, %515 ]
  %316 = tail call i64 @llvm.umin.i64(i64 %314, i64 134216704)
  %317 = trunc nuw nsw i64 %316 to i32
  %318 = add nuw nsw i32 %317, 4194271
  %319 = udiv i32 %318, 4194272
  %320 = tail call i32 @llvm.umax.i32(i32 %319, i32 1)
  %321 = sub nuw i64 %4, %315
  %322 = tail call i64 @llvm.umin.i64(i64 %321, i64 134216704)
  %323 = trunc nuw nsw i64 %322 to i32
  %324 = add nuw nsw i32 %323, 4194271
  %325 = udiv i32 %324, 4194272
  %326 = load ptr, ptr %8, align 8, !tbaa !20
  %327 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %326, i64 %5
  %328 = load ptr, ptr %327, align 8, !tbaa !39
  %329 = getelementptr inbounds nuw i8, ptr %327, i64 24
  %330 = load ptr, ptr %329, align 8, !tbaa !55
  %331 = getelementptr inbounds nuw i8, ptr %327, i64 32
  %332 = load i64, ptr %331, align 8, !tbaa !21
  %333 = getelementptr inbounds nuw i8, ptr %327, i64 40
  %334 = getelementptr inbounds nuw i8, ptr %327, i64 56
  %335 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %334) #6, !srcloc !57
  %336 = getelementptr inbounds nuw i8, ptr %327, i64 48
  %337 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %336) #6, !srcloc !57
  %338 = load ptr, ptr %8, align 8, !tbaa !20
  %339 = getelementptr inbounds nuw i8, ptr %338, i64 238888
  %340 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %339, i64 %5
  %341 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %340) #6, !srcloc !57
  %342 = icmp eq i64 %341, 0
  %343 = zext nneg i32 %325 to i64
  %344 = shl nuw nsw i64 %343, 5
  %345 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %333, i64 %344) #6, !srcloc !58
  %346 = shl nuw nsw i32 %325, 5
  %347 = zext nneg i32 %346 to i64
  %348 = add i64 %345, %347
  %349 = select i1 %342, i32 0, i32 4
  %350 = load i64, ptr %308, align 8, !tbaa !59
  %351 = sub i64 %348, %335
  %352 = icmp ult i64 %351, %332
  %353 = sub i64 %348, %332
  %354 = add i64 %353, 32
  %355 = add i64 %332, -1
  %356 = icmp eq i64 %337, %345
  br label %357

357:                                              ; preds = %501, %313
  %358 = phi i32 [ %349, %313 ], [ %502, %501 ]
  %359 = phi i64 [ 0, %313 ], [ %503, %501 ]
  %360 = phi i64 [ 0, %313 ], [ %504, %501 ]
  %361 = phi i32 [ 24, %313 ], [ %428, %501 ]
  %362 = icmp slt i32 %358, 2
  br i1 %362, label %363, label %416

363:                                              ; preds = %357
  br i1 %352, label %364, label %365

364:                                              ; preds = %376, %365, %363
  br label %383

365:                                              ; preds = %363
  %366 = load ptr, ptr %8, align 8, !tbaa !20
  %367 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %366, i64 %5
  %368 = getelementptr inbounds nuw i8, ptr %367, i64 56
  %369 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %368) #6, !srcloc !60
  %370 = icmp ult i64 %369, %354
  br i1 %370, label %371, label %364

371:                                              ; preds = %365
  %372 = getelementptr inbounds nuw i8, ptr %367, i64 8
  %373 = load ptr, ptr %372, align 8, !tbaa !61
  %374 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %373) #6, !srcloc !60
  %375 = icmp ult i64 %374, %354
  br i1 %375, label %377, label %376

376:                                              ; preds = %371
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %368, i64 %374) #6, !srcloc !64
  br label %364

377:                                              ; preds = %371
  %378 = icmp eq i32 %358, 0
  br i1 %378, label %379, label %416

379:                                              ; preds = %377
  %380 = load ptr, ptr %8, align 8, !tbaa !20
  %381 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %380, i64 %5
  %382 = getelementptr inbounds nuw i8, ptr %381, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %382, i64 1) #6, !srcloc !49
  br label %416

383:                                              ; preds = %364, %383
  %384 = phi i32 [ %414, %383 ], [ 0, %364 ]
  %385 = shl i32 %384, 5
  %386 = zext i32 %385 to i64
  %387 = add i64 %345, %386
  %388 = and i64 %387, %355
  %389 = zext nneg i32 %384 to i64
  %390 = mul nuw nsw i64 %389, 4194272
  %391 = add i64 %390, %315
  %392 = sub i64 %4, %391
  %393 = tail call i64 @llvm.umin.i64(i64 %392, i64 4194272)
  %394 = trunc nuw nsw i64 %393 to i32
  %395 = add i64 %391, %309
  %396 = add i64 %391, %310
  %397 = add nsw i32 %394, -1
  %398 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %397, i64 1
  %399 = trunc i64 %396 to i32
  %400 = insertelement <4 x i32> %398, i32 %399, i64 3
  %401 = lshr i64 %396, 32
  %402 = trunc nuw i64 %401 to i32
  %403 = trunc i64 %395 to i32
  %404 = lshr i64 %395, 32
  %405 = trunc nuw i64 %404 to i32
  %406 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %402, i64 0
  %407 = insertelement <4 x i32> %406, i32 %403, i64 1
  %408 = insertelement <4 x i32> %407, i32 %405, i64 2
  %409 = icmp samesign ult i32 %384, %325
  %410 = select i1 %409, <4 x i32> %400, <4 x i32> zeroinitializer
  %411 = select i1 %409, <4 x i32> %408, <4 x i32> zeroinitializer
  %412 = getelementptr inbounds nuw i8, ptr %328, i64 %388
  store <4 x i32> %410, ptr %412, align 16, !tbaa !45
  %413 = getelementptr inbounds nuw i8, ptr %412, i64 16
  store <4 x i32> %411, ptr %413, align 16, !tbaa !45
  %414 = add nuw nsw i32 %384, 1
  %415 = icmp eq i32 %414, %320
  br i1 %415, label %416, label %383, !llvm.loop !65

416:                                              ; preds = %383, %379, %377, %357
  %417 = phi i32 [ %358, %357 ], [ 1, %377 ], [ 1, %379 ], [ 2, %383 ]
  %418 = icmp eq i32 %417, 2
  br i1 %418, label %419, label %424

419:                                              ; preds = %416
  br i1 %356, label %423, label %420

420:                                              ; preds = %419
  %421 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %336) #6, !srcloc !57
  %422 = icmp eq i64 %421, %345
  br i1 %422, label %423, label %424

423:                                              ; preds = %420, %419
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %330, i64 %348) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %336, i64 %348) #6, !srcloc !67
  br label %424

424:                                              ; preds = %423, %420, %416
  %425 = phi i32 [ 3, %423 ], [ %417, %416 ], [ 2, %420 ]
  %426 = icmp samesign ugt i32 %425, 2
  br i1 %426, label %505, label %427

427:                                              ; preds = %424
  %428 = add i32 %361, 1
  %429 = and i32 %428, 31
  %430 = icmp eq i32 %429, 0
  br i1 %430, label %431, label %501

431:                                              ; preds = %427
  %432 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %433 = icmp eq i64 %360, 0
  br i1 %433, label %457, label %434

434:                                              ; preds = %431
  %435 = icmp eq i32 %425, 1
  br i1 %435, label %436, label %450

436:                                              ; preds = %434
  %437 = load ptr, ptr %8, align 8, !tbaa !20
  %438 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %437, i64 %5
  %439 = getelementptr inbounds nuw i8, ptr %438, i64 27944
  %440 = getelementptr inbounds nuw i8, ptr %438, i64 27952
  %441 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %440) #6, !srcloc !57
  %442 = add i64 %441, 2000
  %443 = icmp ugt i64 %432, %442
  br i1 %443, label %444, label %450

444:                                              ; preds = %436
  %445 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %440, i64 %441, i64 %432) #6, !srcloc !68
  %446 = icmp eq i64 %445, %441
  br i1 %446, label %447, label %450

447:                                              ; preds = %444
  %448 = tail call i64 @llvm.umax.i64(i64 %360, i64 %441)
  %449 = sub i64 %432, %448
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %439, i64 %449) #6, !srcloc !49
  br label %450

450:                                              ; preds = %447, %444, %436, %434
  %451 = load ptr, ptr %8, align 8, !tbaa !20
  %452 = getelementptr inbounds nuw i8, ptr %451, i64 238888
  %453 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %452, i64 %5
  %454 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %453) #6, !srcloc !57
  %455 = icmp eq i64 %454, 0
  %456 = select i1 %455, i32 %425, i32 4
  br label %457

457:                                              ; preds = %450, %431
  %458 = phi i32 [ %425, %431 ], [ %456, %450 ]
  %459 = phi i64 [ %432, %431 ], [ %360, %450 ]
  %460 = and i32 %428, 992
  %461 = icmp eq i32 %460, 0
  br i1 %461, label %462, label %501

462:                                              ; preds = %457
  %463 = sub i64 %432, %459
  %464 = load ptr, ptr %311, align 8, !tbaa !69
  %465 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %464) #6, !srcloc !33
  %466 = icmp eq i32 %465, 0
  br i1 %466, label %467, label %498

467:                                              ; preds = %462
  %468 = icmp ult i64 %463, 50000000
  br i1 %468, label %469, label %471

469:                                              ; preds = %467
  %470 = icmp ugt i64 %463, %350
  br label %498

471:                                              ; preds = %467
  %472 = load ptr, ptr %312, align 8, !tbaa !70
  %473 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %472) #6, !srcloc !57
  %474 = icmp eq i64 %359, 0
  %475 = select i1 %474, i64 %473, i64 %359
  %476 = getelementptr inbounds nuw i8, ptr %472, i64 24
  %477 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %476) #6, !srcloc !57
  %478 = icmp ugt i64 %475, %477
  br i1 %478, label %481, label %479

479:                                              ; preds = %471
  %480 = getelementptr inbounds nuw i8, ptr %472, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %480, i64 1) #6, !srcloc !64
  br label %481

481:                                              ; preds = %479, %471
  %482 = sub i64 %473, %475
  %483 = add i64 %482, 125000000
  %484 = tail call i64 @llvm.umin.i64(i64 %463, i64 %483)
  %485 = icmp ugt i64 %484, %350
  %486 = lshr i64 %463, 5
  %487 = icmp ugt i64 %486, %350
  %488 = or i1 %487, %485
  br i1 %488, label %498, label %489

489:                                              ; preds = %481
  %490 = getelementptr inbounds nuw i8, ptr %472, i64 16
  %491 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %490) #6, !srcloc !57
  %492 = icmp eq i64 %491, 0
  br i1 %492, label %493, label %498

493:                                              ; preds = %489
  %494 = icmp ugt i64 %482, 199999999
  br i1 %494, label %495, label %498

495:                                              ; preds = %493
  %496 = getelementptr inbounds nuw i8, ptr %472, i64 8
  %497 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %496) #6, !srcloc !57
  br label %498

498:                                              ; preds = %495, %493, %489, %481, %469, %462
  %499 = phi i64 [ %359, %469 ], [ %475, %481 ], [ %475, %495 ], [ %475, %493 ], [ %475, %489 ], [ %359, %462 ]
  %500 = phi i1 [ %470, %469 ], [ true, %481 ], [ false, %495 ], [ false, %493 ], [ true, %489 ], [ true, %462 ]
  br i1 %500, label %505, label %501

501:                                              ; preds = %498, %457, %427
  %502 = phi i32 [ %458, %498 ], [ %458, %457 ], [ %425, %427 ]
  %503 = phi i64 [ %499, %498 ], [ %359, %457 ], [ %359, %427 ]
  %504 = phi i64 [ %459, %498 ], [ %459, %457 ], [ %360, %427 ]
  br label %357, !llvm.loop !71

505:                                              ; preds = %498, %424
  %506 = phi i32 [ %425, %424 ], [ %458, %498 ]
  %507 = icmp eq i32 %506, 3
  br i1 %507, label %512, label %508

508:                                              ; preds = %505
  %509 = load ptr, ptr %8, align 8, !tbaa !20
  %510 = getelementptr inbounds nuw i8, ptr %509, i64 238888
  %511 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %510, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %511, i64 %347) #6, !srcloc !49
  br label %512

512:                                              ; preds = %508, %505
  %513 = phi i64 [ 0, %508 ], [ %348, %505 ]
  %514 = icmp ne i64 %513, 0
  br i1 %514, label %515, label %525

515:                                              ; preds = %512
  %516 = load ptr, ptr %8, align 8, !tbaa !20
  %517 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %516, i64 %5
  %518 = getelementptr inbounds nuw i8, ptr %517, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %518, i64 %343) #6, !srcloc !49
  %519 = load ptr, ptr %8, align 8, !tbaa !20
  %520 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %519, i64 %5
  %521 = getelementptr inbounds nuw i8, ptr %520, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %521, i64 %322) #6, !srcloc !49
  %522 = add i64 %315, 134216704
  %523 = icmp ult i64 %522, %4
  %524 = add i64 %314, -134216704
  br i1 %523, label %313, label %557, !llvm.loop !72

525:                                              ; preds = %512
  %526 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %527 = load ptr, ptr %526, align 8, !tbaa !22
  %528 = getelementptr inbounds nuw i8, ptr %527, i64 4
  %529 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %528) #6, !srcloc !23
  %530 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %531 = load ptr, ptr %530, align 8, !tbaa !24
  %532 = add i32 %529, 1
  %533 = cmpxchg ptr %531, i32 %529, i32 %532 seq_cst seq_cst, align 4
  %534 = extractvalue { i32, i1 } %533, 1
  br i1 %534, label %535, label %540

535:                                              ; preds = %525
  %536 = getelementptr inbounds nuw i8, ptr %527, i64 12
  store i32 2, ptr %536, align 4, !tbaa !25
  %537 = getelementptr inbounds nuw i8, ptr %527, i64 16
  store i32 %71, ptr %537, align 8, !tbaa !40
  %538 = getelementptr inbounds nuw i8, ptr %527, i64 20
  store i32 0, ptr %538, align 4, !tbaa !41
  %539 = getelementptr inbounds nuw i8, ptr %527, i64 24
  store i64 0, ptr %539, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %527, i32 %532) #6, !srcloc !29
  br label %542

540:                                              ; preds = %525
  %541 = getelementptr inbounds nuw i8, ptr %527, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %541, i32 1) #6, !srcloc !30
  br label %542

542:                                              ; preds = %540, %535
  %543 = getelementptr inbounds nuw i8, ptr %527, i64 48
  %544 = load i32, ptr %543, align 8, !tbaa !31
  %545 = icmp eq i32 %544, 0
  br i1 %545, label %557, label %546

546:                                              ; preds = %542
  %547 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %548 = getelementptr inbounds nuw i8, ptr %527, i64 52
  br label %549

549:                                              ; preds = %552, %546
  %550 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %548) #6, !srcloc !33
  %551 = icmp eq i32 %550, 0
  br i1 %551, label %552, label %556

552:                                              ; preds = %549
  %553 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %554 = sub i64 %553, %547
  %555 = icmp ult i64 %554, 5000000000
  br i1 %555, label %549, label %556, !llvm.loop !34

556:                                              ; preds = %552, %549
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %557

557:                                              ; preds = %515, %542, %556
  %558 = zext i1 %514 to i32
  br label %559

559:                                              ; preds = %557, %306
  %560 = phi i32 [ %558, %557 ], [ 1, %306 ]
  %561 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %560, i32 0, i32 31)
  %562 = zext i32 %561 to i64
  %563 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %564 = zext i32 %563 to i64
  %565 = shl nuw i64 %564, 32
  %566 = or disjoint i64 %565, %562
  %567 = zext nneg i32 %9 to i64
  br label %568

568:                                              ; preds = %559, %568
  %569 = phi i64 [ %566, %559 ], [ %585, %568 ]
  %570 = phi i32 [ 0, %559 ], [ %584, %568 ]
  %571 = phi i64 [ 0, %559 ], [ %583, %568 ]
  %572 = and i64 %569, 15
  %573 = icmp ult i64 %569, 16
  %574 = select i1 %573, i64 0, i64 16
  %575 = or disjoint i64 %574, %572
  %576 = icmp samesign ugt i64 %575, %567
  %577 = zext i1 %576 to i32
  %578 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %577) #6, !srcloc !73
  %579 = and i32 %578, 15
  %580 = zext nneg i32 %579 to i64
  %581 = zext nneg i32 %570 to i64
  %582 = shl i64 %580, %581
  %583 = or i64 %582, %571
  %584 = add i32 %570, 4
  %585 = lshr i64 %569, 4
  %586 = icmp ugt i32 %578, 15
  br i1 %586, label %568, label %587, !llvm.loop !74

587:                                              ; preds = %568
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %588 = icmp ne i64 %583, 0
  br label %1256

589:                                              ; preds = %302, %233
  br i1 %104, label %594, label %590

590:                                              ; preds = %589
  %591 = getelementptr inbounds nuw i8, ptr %8, i64 100
  %592 = load i32, ptr %591, align 4, !tbaa !75
  %593 = zext i32 %592 to i64
  br label %594

594:                                              ; preds = %589, %590
  %595 = phi i64 [ %593, %590 ], [ 1048576, %589 ]
  %596 = zext nneg i32 %9 to i64
  %597 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %598 = getelementptr inbounds nuw i8, ptr %8, i64 872
  %599 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %600 = getelementptr inbounds nuw i8, ptr %8, i64 8
  %601 = getelementptr inbounds nuw i8, ptr %8, i64 100
  %602 = shl i64 %0, 1
  %603 = and i64 %602, 4294967294
  %604 = and i64 %0, 4294967295
  %605 = shl i64 %0, 2
  %606 = and i64 %605, 4294967292
  %607 = mul i64 %0, 3
  %608 = and i64 %607, 4294967295
  br label %609

609:                                              ; preds = %1218, %594
  %610 = phi i64 [ 0, %594 ], [ %1221, %1218 ]
  %611 = phi i64 [ 0, %594 ], [ %1220, %1218 ]
  %612 = icmp uge i64 %611, %4
  br i1 %612, label %1222, label %613

613:                                              ; preds = %609
  %614 = sub nuw i64 %4, %611
  %615 = tail call i64 @llvm.umin.i64(i64 %614, i64 %595)
  %616 = getelementptr inbounds nuw i8, ptr %100, i64 %611
  br i1 %10, label %804, label %617

617:                                              ; preds = %613
  %618 = load i32, ptr %80, align 4, !tbaa !18
  %619 = sub i32 %71, %618
  %620 = load i32, ptr %88, align 8, !tbaa !19
  %621 = icmp ult i32 %619, %620
  %622 = load ptr, ptr %8, align 8, !tbaa !20
  %623 = getelementptr inbounds nuw i8, ptr %622, i64 25088
  %624 = getelementptr inbounds nuw i8, ptr %622, i64 38168
  %625 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %624, i64 %5
  %626 = select i1 %621, ptr %623, ptr %625
  %627 = getelementptr inbounds nuw i8, ptr %626, i64 768
  %628 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %627, i64 1) #6, !srcloc !58
  %629 = load i32, ptr %80, align 4, !tbaa !18
  %630 = sub i32 %71, %629
  %631 = load i32, ptr %88, align 8, !tbaa !19
  %632 = icmp ult i32 %630, %631
  %633 = load ptr, ptr %8, align 8, !tbaa !20
  %634 = getelementptr inbounds nuw i8, ptr %633, i64 25088
  %635 = getelementptr inbounds nuw i8, ptr %633, i64 38168
  %636 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %635, i64 %5
  %637 = select i1 %632, ptr %634, ptr %636
  %638 = and i64 %628, 31
  %639 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %637, i64 %638
  %640 = lshr i64 %628, 5
  br label %641

641:                                              ; preds = %687, %617
  %642 = phi i64 [ 0, %617 ], [ %688, %687 ]
  %643 = phi i64 [ 0, %617 ], [ %689, %687 ]
  %644 = phi i32 [ 24, %617 ], [ %648, %687 ]
  %645 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %639) #6, !srcloc !60
  %646 = icmp eq i64 %645, %640
  br i1 %646, label %690, label %647

647:                                              ; preds = %641
  %648 = add i32 %644, 1
  %649 = and i32 %648, 31
  %650 = icmp eq i32 %649, 0
  br i1 %650, label %651, label %687

651:                                              ; preds = %647
  %652 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %653 = icmp eq i64 %643, 0
  %654 = select i1 %653, i64 %652, i64 %643
  %655 = and i32 %648, 992
  %656 = icmp eq i32 %655, 0
  br i1 %656, label %657, label %687

657:                                              ; preds = %651
  %658 = load ptr, ptr %597, align 8, !tbaa !69
  %659 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %658) #6, !srcloc !33
  %660 = icmp eq i32 %659, 0
  br i1 %660, label %661, label %684

661:                                              ; preds = %657
  %662 = sub i64 %652, %654
  %663 = icmp ult i64 %662, 50000000
  br i1 %663, label %684, label %664

664:                                              ; preds = %661
  %665 = load ptr, ptr %598, align 8, !tbaa !70
  %666 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %665) #6, !srcloc !57
  %667 = icmp eq i64 %642, 0
  %668 = select i1 %667, i64 %666, i64 %642
  %669 = getelementptr inbounds nuw i8, ptr %665, i64 24
  %670 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %669) #6, !srcloc !57
  %671 = icmp ugt i64 %668, %670
  br i1 %671, label %674, label %672

672:                                              ; preds = %664
  %673 = getelementptr inbounds nuw i8, ptr %665, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %673, i64 1) #6, !srcloc !64
  br label %674

674:                                              ; preds = %672, %664
  %675 = getelementptr inbounds nuw i8, ptr %665, i64 16
  %676 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %675) #6, !srcloc !57
  %677 = icmp eq i64 %676, 0
  br i1 %677, label %678, label %684

678:                                              ; preds = %674
  %679 = sub i64 %666, %668
  %680 = icmp ugt i64 %679, 199999999
  br i1 %680, label %681, label %684

681:                                              ; preds = %678
  %682 = getelementptr inbounds nuw i8, ptr %665, i64 8
  %683 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %682) #6, !srcloc !57
  br label %684

684:                                              ; preds = %681, %678, %674, %661, %657
  %685 = phi i64 [ %642, %657 ], [ %668, %681 ], [ %668, %678 ], [ %668, %674 ], [ %642, %661 ]
  %686 = phi i1 [ true, %657 ], [ false, %681 ], [ false, %678 ], [ true, %674 ], [ false, %661 ]
  br i1 %686, label %804, label %687

687:                                              ; preds = %684, %651, %647
  %688 = phi i64 [ %685, %684 ], [ %642, %651 ], [ %642, %647 ]
  %689 = phi i64 [ %654, %684 ], [ %654, %651 ], [ %643, %647 ]
  br label %641, !llvm.loop !76

690:                                              ; preds = %641
  %691 = getelementptr inbounds nuw i8, ptr %639, i64 16
  %692 = load i64, ptr %691, align 8, !tbaa !77
  %693 = getelementptr inbounds nuw i8, ptr %639, i64 8
  %694 = load i64, ptr %693, align 8, !tbaa !79
  %695 = load ptr, ptr %8, align 8, !tbaa !20
  %696 = getelementptr inbounds nuw i8, ptr %695, i64 238888
  %697 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %696, i64 %5
  %698 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %697) #6, !srcloc !57
  %699 = icmp eq i64 %698, 0
  br i1 %699, label %700, label %798

700:                                              ; preds = %690
  %701 = icmp eq i64 %694, 0
  br i1 %701, label %804, label %702

702:                                              ; preds = %700
  %703 = load ptr, ptr %8, align 8, !tbaa !20
  %704 = getelementptr inbounds nuw i8, ptr %703, i64 238888
  %705 = and i64 %692, 4294967295
  %706 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %704, i64 %705
  %707 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %706) #6, !srcloc !57
  %708 = icmp eq i64 %707, 0
  br i1 %708, label %709, label %793

709:                                              ; preds = %702
  %710 = load i64, ptr %599, align 8, !tbaa !59
  br label %711

711:                                              ; preds = %790, %709
  %712 = phi i64 [ 0, %709 ], [ %791, %790 ]
  %713 = phi i64 [ 0, %709 ], [ %792, %790 ]
  %714 = phi i32 [ 24, %709 ], [ %727, %790 ]
  %715 = load ptr, ptr %8, align 8, !tbaa !20
  %716 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %715, i64 %705
  %717 = getelementptr inbounds nuw i8, ptr %716, i64 56
  %718 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %717) #6, !srcloc !60
  %719 = icmp ult i64 %718, %694
  br i1 %719, label %720, label %804

720:                                              ; preds = %711
  %721 = getelementptr inbounds nuw i8, ptr %716, i64 8
  %722 = load ptr, ptr %721, align 8, !tbaa !61
  %723 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %722) #6, !srcloc !60
  %724 = icmp ult i64 %723, %694
  br i1 %724, label %726, label %725

725:                                              ; preds = %720
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %717, i64 %723) #6, !srcloc !64
  br label %804

726:                                              ; preds = %720
  %727 = add i32 %714, 1
  %728 = and i32 %727, 31
  %729 = icmp eq i32 %728, 0
  br i1 %729, label %730, label %790

730:                                              ; preds = %726
  %731 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %732 = icmp eq i64 %713, 0
  br i1 %732, label %747, label %733

733:                                              ; preds = %730
  %734 = load ptr, ptr %8, align 8, !tbaa !20
  %735 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %734, i64 %705
  %736 = getelementptr inbounds nuw i8, ptr %735, i64 27944
  %737 = getelementptr inbounds nuw i8, ptr %735, i64 27952
  %738 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %737) #6, !srcloc !57
  %739 = add i64 %738, 2000
  %740 = icmp ugt i64 %731, %739
  br i1 %740, label %741, label %747

741:                                              ; preds = %733
  %742 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %737, i64 %738, i64 %731) #6, !srcloc !68
  %743 = icmp eq i64 %742, %738
  br i1 %743, label %744, label %747

744:                                              ; preds = %741
  %745 = tail call i64 @llvm.umax.i64(i64 %713, i64 %738)
  %746 = sub i64 %731, %745
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %736, i64 %746) #6, !srcloc !49
  br label %747

747:                                              ; preds = %744, %741, %733, %730
  %748 = phi i64 [ %731, %730 ], [ %713, %733 ], [ %713, %741 ], [ %713, %744 ]
  %749 = and i32 %727, 992
  %750 = icmp eq i32 %749, 0
  br i1 %750, label %751, label %790

751:                                              ; preds = %747
  %752 = sub i64 %731, %748
  %753 = load ptr, ptr %597, align 8, !tbaa !69
  %754 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %753) #6, !srcloc !33
  %755 = icmp eq i32 %754, 0
  br i1 %755, label %756, label %787

756:                                              ; preds = %751
  %757 = icmp ult i64 %752, 50000000
  br i1 %757, label %758, label %760

758:                                              ; preds = %756
  %759 = icmp ugt i64 %752, %710
  br label %787

760:                                              ; preds = %756
  %761 = load ptr, ptr %598, align 8, !tbaa !70
  %762 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %761) #6, !srcloc !57
  %763 = icmp eq i64 %712, 0
  %764 = select i1 %763, i64 %762, i64 %712
  %765 = getelementptr inbounds nuw i8, ptr %761, i64 24
  %766 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %765) #6, !srcloc !57
  %767 = icmp ugt i64 %764, %766
  br i1 %767, label %770, label %768

768:                                              ; preds = %760
  %769 = getelementptr inbounds nuw i8, ptr %761, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %769, i64 1) #6, !srcloc !64
  br label %770

770:                                              ; preds = %768, %760
  %771 = sub i64 %762, %764
  %772 = add i64 %771, 125000000
  %773 = tail call i64 @llvm.umin.i64(i64 %752, i64 %772)
  %774 = icmp ugt i64 %773, %710
  %775 = lshr i64 %752, 5
  %776 = icmp ugt i64 %775, %710
  %777 = or i1 %776, %774
  br i1 %777, label %787, label %778

778:                                              ; preds = %770
  %779 = getelementptr inbounds nuw i8, ptr %761, i64 16
  %780 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %779) #6, !srcloc !57
  %781 = icmp eq i64 %780, 0
  br i1 %781, label %782, label %787

782:                                              ; preds = %778
  %783 = icmp ugt i64 %771, 199999999
  br i1 %783, label %784, label %787

784:                                              ; preds = %782
  %785 = getelementptr inbounds nuw i8, ptr %761, i64 8
  %786 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %785) #6, !srcloc !57
  br label %787

787:                                              ; preds = %784, %782, %778, %770, %758, %751
  %788 = phi i64 [ %712, %758 ], [ %764, %770 ], [ %764, %784 ], [ %764, %782 ], [ %764, %778 ], [ %712, %751 ]
  %789 = phi i1 [ %759, %758 ], [ true, %770 ], [ false, %784 ], [ false, %782 ], [ true, %778 ], [ true, %751 ]
  br i1 %789, label %793, label %790

790:                                              ; preds = %787, %747, %726
  %791 = phi i64 [ %788, %787 ], [ %712, %747 ], [ %712, %726 ]
  %792 = phi i64 [ %748, %787 ], [ %748, %747 ], [ %713, %726 ]
  br label %711, !llvm.loop !80

793:                                              ; preds = %787, %702
  %794 = load ptr, ptr %8, align 8, !tbaa !20
  %795 = getelementptr inbounds nuw i8, ptr %794, i64 238888
  %796 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %795, i64 %705
  %797 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %796, i64 1) #6, !srcloc !81
  br label %798

798:                                              ; preds = %793, %690
  %799 = load ptr, ptr %8, align 8, !tbaa !20
  %800 = getelementptr inbounds nuw i8, ptr %799, i64 238888
  %801 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %800, i64 %5
  %802 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %801, i64 1) #6, !srcloc !81
  %803 = add nuw nsw i64 %640, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %639, i64 %803) #6, !srcloc !67
  br label %804

804:                                              ; preds = %684, %711, %798, %725, %700, %613
  %805 = phi i64 [ 0, %613 ], [ %628, %725 ], [ -1, %798 ], [ %628, %700 ], [ %628, %711 ], [ -1, %684 ]
  %806 = trunc i64 %805 to i32
  %807 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %806, i32 0, i32 31)
  %808 = zext i32 %807 to i64
  %809 = lshr i64 %805, 32
  %810 = trunc nuw i64 %809 to i32
  %811 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %810, i32 0, i32 31)
  %812 = zext i32 %811 to i64
  %813 = shl nuw i64 %812, 32
  %814 = or disjoint i64 %813, %808
  br label %815

815:                                              ; preds = %815, %804
  %816 = phi i64 [ %814, %804 ], [ %832, %815 ]
  %817 = phi i32 [ 0, %804 ], [ %831, %815 ]
  %818 = phi i64 [ 0, %804 ], [ %830, %815 ]
  %819 = and i64 %816, 15
  %820 = icmp ult i64 %816, 16
  %821 = select i1 %820, i64 0, i64 16
  %822 = or disjoint i64 %821, %819
  %823 = icmp samesign ugt i64 %822, %596
  %824 = zext i1 %823 to i32
  %825 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %824) #6, !srcloc !73
  %826 = and i32 %825, 15
  %827 = zext nneg i32 %826 to i64
  %828 = zext nneg i32 %817 to i64
  %829 = shl i64 %827, %828
  %830 = or i64 %829, %818
  %831 = add i32 %817, 4
  %832 = lshr i64 %816, 4
  %833 = icmp ugt i32 %825, 15
  br i1 %833, label %815, label %834, !llvm.loop !74

834:                                              ; preds = %815
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %835 = icmp eq i64 %830, -1
  br i1 %835, label %1222, label %836

836:                                              ; preds = %834
  %837 = load i32, ptr %80, align 4, !tbaa !18
  %838 = sub i32 %71, %837
  %839 = load i32, ptr %88, align 8, !tbaa !19
  %840 = icmp ult i32 %838, %839
  br i1 %840, label %841, label %843

841:                                              ; preds = %836
  %842 = load ptr, ptr %600, align 8, !tbaa !82
  br label %850

843:                                              ; preds = %836
  %844 = load ptr, ptr %8, align 8, !tbaa !20
  %845 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %844, i64 %5
  %846 = load ptr, ptr %845, align 8, !tbaa !83
  %847 = getelementptr inbounds nuw i8, ptr %845, i64 32
  %848 = load i64, ptr %847, align 8, !tbaa !84
  %849 = getelementptr inbounds nuw i8, ptr %846, i64 %848
  br label %850

850:                                              ; preds = %843, %841
  %851 = phi ptr [ %842, %841 ], [ %849, %843 ]
  %852 = and i64 %830, 31
  br i1 %840, label %856, label %853

853:                                              ; preds = %850
  %854 = load i32, ptr %601, align 4, !tbaa !75
  %855 = zext i32 %854 to i64
  br label %856

856:                                              ; preds = %853, %850
  %857 = phi i64 [ %855, %853 ], [ 1048576, %850 ]
  %858 = mul nuw nsw i64 %857, %852
  %859 = getelementptr inbounds nuw i8, ptr %851, i64 %858
  %860 = getelementptr inbounds nuw i8, ptr %70, i64 %611
  %861 = ptrtoint ptr %859 to i64
  %862 = ptrtoint ptr %860 to i64
  %863 = xor i64 %861, %862
  %864 = and i64 %863, 15
  %865 = icmp eq i64 %864, 0
  %866 = and i64 %863, 3
  %867 = icmp eq i64 %866, 0
  %868 = select i1 %867, i64 4, i64 1
  %869 = select i1 %865, i64 16, i64 %868
  %870 = icmp eq i64 %869, 1
  %871 = sub i64 0, %861
  %872 = add nsw i64 %869, -1
  %873 = and i64 %872, %871
  %874 = tail call i64 @llvm.umin.i64(i64 %615, i64 %873)
  %875 = select i1 %870, i64 %615, i64 %874
  %876 = sub nsw i64 %615, %875
  %877 = sub nsw i64 0, %869
  %878 = and i64 %876, %877
  %879 = getelementptr inbounds nuw i8, ptr %859, i64 %875
  %880 = getelementptr inbounds nuw i8, ptr %860, i64 %875
  br i1 %865, label %881, label %921

881:                                              ; preds = %856
  %882 = lshr i64 %878, 4
  %883 = icmp samesign ugt i64 %882, %596
  br i1 %883, label %884, label %940

884:                                              ; preds = %881, %918
  %885 = phi i64 [ %919, %918 ], [ %596, %881 ]
  %886 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %885
  %887 = load <4 x i32>, ptr %886, align 16, !tbaa !45
  %888 = add nuw nsw i64 %885, %604
  %889 = icmp samesign ult i64 %888, %882
  br i1 %889, label %890, label %893

890:                                              ; preds = %884
  %891 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %888
  %892 = load <4 x i32>, ptr %891, align 16, !tbaa !45
  br label %893

893:                                              ; preds = %890, %884
  %894 = phi <4 x i32> [ %892, %890 ], [ zeroinitializer, %884 ]
  %895 = add nuw nsw i64 %885, %603
  %896 = icmp samesign ult i64 %895, %882
  br i1 %896, label %897, label %900

897:                                              ; preds = %893
  %898 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %895
  %899 = load <4 x i32>, ptr %898, align 16, !tbaa !45
  br label %900

900:                                              ; preds = %897, %893
  %901 = phi <4 x i32> [ %899, %897 ], [ zeroinitializer, %893 ]
  %902 = add nuw nsw i64 %885, %608
  %903 = icmp samesign ult i64 %902, %882
  br i1 %903, label %904, label %907

904:                                              ; preds = %900
  %905 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %902
  %906 = load <4 x i32>, ptr %905, align 16, !tbaa !45
  br label %907

907:                                              ; preds = %904, %900
  %908 = phi <4 x i32> [ %906, %904 ], [ zeroinitializer, %900 ]
  %909 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %885
  store <4 x i32> %887, ptr %909, align 16, !tbaa !45
  br i1 %889, label %910, label %912

910:                                              ; preds = %907
  %911 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %888
  store <4 x i32> %894, ptr %911, align 16, !tbaa !45
  br label %912

912:                                              ; preds = %910, %907
  br i1 %896, label %913, label %915

913:                                              ; preds = %912
  %914 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %895
  store <4 x i32> %901, ptr %914, align 16, !tbaa !45
  br label %915

915:                                              ; preds = %913, %912
  br i1 %903, label %916, label %918

916:                                              ; preds = %915
  %917 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %902
  store <4 x i32> %908, ptr %917, align 16, !tbaa !45
  br label %918

918:                                              ; preds = %916, %915
  %919 = add nuw nsw i64 %885, %606
  %920 = icmp samesign ult i64 %919, %882
  br i1 %920, label %884, label %940, !llvm.loop !46

921:                                              ; preds = %856
  %922 = lshr i64 %878, 2
  %923 = icmp samesign ugt i64 %922, %596
  br i1 %923, label %924, label %940

924:                                              ; preds = %921, %934
  %925 = phi i64 [ %938, %934 ], [ %596, %921 ]
  %926 = getelementptr inbounds nuw i32, ptr %880, i64 %925
  %927 = load i32, ptr %926, align 4, !tbaa !3
  %928 = add nuw nsw i64 %925, %604
  %929 = icmp samesign ult i64 %928, %922
  br i1 %929, label %930, label %934

930:                                              ; preds = %924
  %931 = getelementptr inbounds nuw i32, ptr %880, i64 %928
  %932 = getelementptr inbounds nuw i32, ptr %879, i64 %925
  %933 = load i32, ptr %931, align 4, !tbaa !3
  store i32 %927, ptr %932, align 4, !tbaa !3
  br label %934

934:                                              ; preds = %930, %924
  %935 = phi i64 [ %928, %930 ], [ %925, %924 ]
  %936 = phi i32 [ %933, %930 ], [ %927, %924 ]
  %937 = getelementptr inbounds nuw i32, ptr %879, i64 %935
  store i32 %936, ptr %937, align 4, !tbaa !3
  %938 = add nuw nsw i64 %925, %603
  %939 = icmp samesign ult i64 %938, %922
  br i1 %939, label %924, label %940, !llvm.loop !47

940:                                              ; preds = %934, %918, %921, %881
  %941 = sub nsw i64 %615, %878
  %942 = icmp ugt i64 %941, %596
  br i1 %942, label %943, label %953

943:                                              ; preds = %940, %943
  %944 = phi i64 [ %951, %943 ], [ %596, %940 ]
  %945 = icmp ult i64 %944, %875
  %946 = select i1 %945, i64 0, i64 %878
  %947 = add i64 %946, %944
  %948 = getelementptr inbounds nuw i8, ptr %860, i64 %947
  %949 = load i8, ptr %948, align 1, !tbaa !45
  %950 = getelementptr inbounds nuw i8, ptr %859, i64 %947
  store i8 %949, ptr %950, align 1, !tbaa !45
  %951 = add i64 %944, %604
  %952 = icmp ult i64 %951, %941
  br i1 %952, label %943, label %953, !llvm.loop !48

953:                                              ; preds = %943, %940
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %1188, label %954

954:                                              ; preds = %953
  %955 = icmp eq i64 %615, 0
  br i1 %955, label %1172, label %956

956:                                              ; preds = %954
  %957 = ptrtoint ptr %616 to i64
  %958 = add i64 %610, %4
  %959 = tail call i64 @llvm.umin.i64(i64 %595, i64 %958)
  br label %960

960:                                              ; preds = %1162, %956
  %961 = phi i64 [ %959, %956 ], [ %1171, %1162 ]
  %962 = phi i64 [ 0, %956 ], [ %1169, %1162 ]
  %963 = tail call i64 @llvm.umin.i64(i64 %961, i64 134216704)
  %964 = trunc nuw nsw i64 %963 to i32
  %965 = add nuw nsw i32 %964, 4194271
  %966 = udiv i32 %965, 4194272
  %967 = tail call i32 @llvm.umax.i32(i32 %966, i32 1)
  %968 = sub nuw nsw i64 %615, %962
  %969 = tail call i64 @llvm.umin.i64(i64 %968, i64 134216704)
  %970 = trunc nuw nsw i64 %969 to i32
  %971 = add nuw nsw i32 %970, 4194271
  %972 = udiv i32 %971, 4194272
  %973 = load ptr, ptr %8, align 8, !tbaa !20
  %974 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %973, i64 %5
  %975 = load ptr, ptr %974, align 8, !tbaa !39
  %976 = getelementptr inbounds nuw i8, ptr %974, i64 24
  %977 = load ptr, ptr %976, align 8, !tbaa !55
  %978 = getelementptr inbounds nuw i8, ptr %974, i64 32
  %979 = load i64, ptr %978, align 8, !tbaa !21
  %980 = getelementptr inbounds nuw i8, ptr %974, i64 40
  %981 = getelementptr inbounds nuw i8, ptr %974, i64 56
  %982 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %981) #6, !srcloc !57
  %983 = getelementptr inbounds nuw i8, ptr %974, i64 48
  %984 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %983) #6, !srcloc !57
  %985 = load ptr, ptr %8, align 8, !tbaa !20
  %986 = getelementptr inbounds nuw i8, ptr %985, i64 238888
  %987 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %986, i64 %5
  %988 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %987) #6, !srcloc !57
  %989 = icmp eq i64 %988, 0
  %990 = zext nneg i32 %972 to i64
  %991 = shl nuw nsw i64 %990, 5
  %992 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %980, i64 %991) #6, !srcloc !58
  %993 = shl nuw nsw i32 %972, 5
  %994 = zext nneg i32 %993 to i64
  %995 = add i64 %992, %994
  %996 = select i1 %989, i32 0, i32 4
  %997 = load i64, ptr %599, align 8, !tbaa !59
  %998 = sub i64 %995, %982
  %999 = icmp ult i64 %998, %979
  %1000 = sub i64 %995, %979
  %1001 = add i64 %1000, 32
  %1002 = add i64 %979, -1
  %1003 = icmp eq i64 %984, %992
  br label %1004

1004:                                             ; preds = %1148, %960
  %1005 = phi i32 [ %996, %960 ], [ %1149, %1148 ]
  %1006 = phi i64 [ 0, %960 ], [ %1150, %1148 ]
  %1007 = phi i64 [ 0, %960 ], [ %1151, %1148 ]
  %1008 = phi i32 [ 24, %960 ], [ %1075, %1148 ]
  %1009 = icmp slt i32 %1005, 2
  br i1 %1009, label %1010, label %1063

1010:                                             ; preds = %1004
  br i1 %999, label %1011, label %1012

1011:                                             ; preds = %1023, %1012, %1010
  br label %1030

1012:                                             ; preds = %1010
  %1013 = load ptr, ptr %8, align 8, !tbaa !20
  %1014 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1013, i64 %5
  %1015 = getelementptr inbounds nuw i8, ptr %1014, i64 56
  %1016 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1015) #6, !srcloc !60
  %1017 = icmp ult i64 %1016, %1001
  br i1 %1017, label %1018, label %1011

1018:                                             ; preds = %1012
  %1019 = getelementptr inbounds nuw i8, ptr %1014, i64 8
  %1020 = load ptr, ptr %1019, align 8, !tbaa !61
  %1021 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1020) #6, !srcloc !60
  %1022 = icmp ult i64 %1021, %1001
  br i1 %1022, label %1024, label %1023

1023:                                             ; preds = %1018
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1015, i64 %1021) #6, !srcloc !64
  br label %1011

1024:                                             ; preds = %1018
  %1025 = icmp eq i32 %1005, 0
  br i1 %1025, label %1026, label %1063

1026:                                             ; preds = %1024
  %1027 = load ptr, ptr %8, align 8, !tbaa !20
  %1028 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1027, i64 %5
  %1029 = getelementptr inbounds nuw i8, ptr %1028, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1029, i64 1) #6, !srcloc !49
  br label %1063

1030:                                             ; preds = %1011, %1030
  %1031 = phi i32 [ %1061, %1030 ], [ 0, %1011 ]
  %1032 = shl i32 %1031, 5
  %1033 = zext i32 %1032 to i64
  %1034 = add i64 %992, %1033
  %1035 = and i64 %1034, %1002
  %1036 = zext nneg i32 %1031 to i64
  %1037 = mul nuw nsw i64 %1036, 4194272
  %1038 = add nuw nsw i64 %1037, %962
  %1039 = sub nsw i64 %615, %1038
  %1040 = tail call i64 @llvm.umin.i64(i64 %1039, i64 4194272)
  %1041 = trunc nuw nsw i64 %1040 to i32
  %1042 = add i64 %1038, %957
  %1043 = add i64 %1038, %861
  %1044 = add nsw i32 %1041, -1
  %1045 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %1044, i64 1
  %1046 = trunc i64 %1043 to i32
  %1047 = insertelement <4 x i32> %1045, i32 %1046, i64 3
  %1048 = lshr i64 %1043, 32
  %1049 = trunc nuw i64 %1048 to i32
  %1050 = trunc i64 %1042 to i32
  %1051 = lshr i64 %1042, 32
  %1052 = trunc nuw i64 %1051 to i32
  %1053 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %1049, i64 0
  %1054 = insertelement <4 x i32> %1053, i32 %1050, i64 1
  %1055 = insertelement <4 x i32> %1054, i32 %1052, i64 2
  %1056 = icmp samesign ult i32 %1031, %972
  %1057 = select i1 %1056, <4 x i32> %1047, <4 x i32> zeroinitializer
  %1058 = select i1 %1056, <4 x i32> %1055, <4 x i32> zeroinitializer
  %1059 = getelementptr inbounds nuw i8, ptr %975, i64 %1035
  store <4 x i32> %1057, ptr %1059, align 16, !tbaa !45
  %1060 = getelementptr inbounds nuw i8, ptr %1059, i64 16
  store <4 x i32> %1058, ptr %1060, align 16, !tbaa !45
  %1061 = add nuw nsw i32 %1031, 1
  %1062 = icmp eq i32 %1061, %967
  br i1 %1062, label %1063, label %1030, !llvm.loop !65

1063:                                             ; preds = %1030, %1026, %1024, %1004
  %1064 = phi i32 [ %1005, %1004 ], [ 1, %1024 ], [ 1, %1026 ], [ 2, %1030 ]
  %1065 = icmp eq i32 %1064, 2
  br i1 %1065, label %1066, label %1071

1066:                                             ; preds = %1063
  br i1 %1003, label %1070, label %1067

1067:                                             ; preds = %1066
  %1068 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %983) #6, !srcloc !57
  %1069 = icmp eq i64 %1068, %992
  br i1 %1069, label %1070, label %1071

1070:                                             ; preds = %1067, %1066
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %977, i64 %995) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %983, i64 %995) #6, !srcloc !67
  br label %1071

1071:                                             ; preds = %1070, %1067, %1063
  %1072 = phi i32 [ 3, %1070 ], [ %1064, %1063 ], [ 2, %1067 ]
  %1073 = icmp samesign ugt i32 %1072, 2
  br i1 %1073, label %1152, label %1074

1074:                                             ; preds = %1071
  %1075 = add i32 %1008, 1
  %1076 = and i32 %1075, 31
  %1077 = icmp eq i32 %1076, 0
  br i1 %1077, label %1078, label %1148

1078:                                             ; preds = %1074
  %1079 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1080 = icmp eq i64 %1007, 0
  br i1 %1080, label %1104, label %1081

1081:                                             ; preds = %1078
  %1082 = icmp eq i32 %1072, 1
  br i1 %1082, label %1083, label %1097

1083:                                             ; preds = %1081
  %1084 = load ptr, ptr %8, align 8, !tbaa !20
  %1085 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1084, i64 %5
  %1086 = getelementptr inbounds nuw i8, ptr %1085, i64 27944
  %1087 = getelementptr inbounds nuw i8, ptr %1085, i64 27952
  %1088 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1087) #6, !srcloc !57
  %1089 = add i64 %1088, 2000
  %1090 = icmp ugt i64 %1079, %1089
  br i1 %1090, label %1091, label %1097

1091:                                             ; preds = %1083
  %1092 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1087, i64 %1088, i64 %1079) #6, !srcloc !68
  %1093 = icmp eq i64 %1092, %1088
  br i1 %1093, label %1094, label %1097

1094:                                             ; preds = %1091
  %1095 = tail call i64 @llvm.umax.i64(i64 %1007, i64 %1088)
  %1096 = sub i64 %1079, %1095
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1086, i64 %1096) #6, !srcloc !49
  br label %1097

1097:                                             ; preds = %1094, %1091, %1083, %1081
  %1098 = load ptr, ptr %8, align 8, !tbaa !20
  %1099 = getelementptr inbounds nuw i8, ptr %1098, i64 238888
  %1100 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1099, i64 %5
  %1101 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1100) #6, !srcloc !57
  %1102 = icmp eq i64 %1101, 0
  %1103 = select i1 %1102, i32 %1072, i32 4
  br label %1104

1104:                                             ; preds = %1097, %1078
  %1105 = phi i32 [ %1072, %1078 ], [ %1103, %1097 ]
  %1106 = phi i64 [ %1079, %1078 ], [ %1007, %1097 ]
  %1107 = and i32 %1075, 992
  %1108 = icmp eq i32 %1107, 0
  br i1 %1108, label %1109, label %1148

1109:                                             ; preds = %1104
  %1110 = sub i64 %1079, %1106
  %1111 = load ptr, ptr %597, align 8, !tbaa !69
  %1112 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1111) #6, !srcloc !33
  %1113 = icmp eq i32 %1112, 0
  br i1 %1113, label %1114, label %1145

1114:                                             ; preds = %1109
  %1115 = icmp ult i64 %1110, 50000000
  br i1 %1115, label %1116, label %1118

1116:                                             ; preds = %1114
  %1117 = icmp ugt i64 %1110, %997
  br label %1145

1118:                                             ; preds = %1114
  %1119 = load ptr, ptr %598, align 8, !tbaa !70
  %1120 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1119) #6, !srcloc !57
  %1121 = icmp eq i64 %1006, 0
  %1122 = select i1 %1121, i64 %1120, i64 %1006
  %1123 = getelementptr inbounds nuw i8, ptr %1119, i64 24
  %1124 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1123) #6, !srcloc !57
  %1125 = icmp ugt i64 %1122, %1124
  br i1 %1125, label %1128, label %1126

1126:                                             ; preds = %1118
  %1127 = getelementptr inbounds nuw i8, ptr %1119, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1127, i64 1) #6, !srcloc !64
  br label %1128

1128:                                             ; preds = %1126, %1118
  %1129 = sub i64 %1120, %1122
  %1130 = add i64 %1129, 125000000
  %1131 = tail call i64 @llvm.umin.i64(i64 %1110, i64 %1130)
  %1132 = icmp ugt i64 %1131, %997
  %1133 = lshr i64 %1110, 5
  %1134 = icmp ugt i64 %1133, %997
  %1135 = or i1 %1134, %1132
  br i1 %1135, label %1145, label %1136

1136:                                             ; preds = %1128
  %1137 = getelementptr inbounds nuw i8, ptr %1119, i64 16
  %1138 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1137) #6, !srcloc !57
  %1139 = icmp eq i64 %1138, 0
  br i1 %1139, label %1140, label %1145

1140:                                             ; preds = %1136
  %1141 = icmp ugt i64 %1129, 199999999
  br i1 %1141, label %1142, label %1145

1142:                                             ; preds = %1140
  %1143 = getelementptr inbounds nuw i8, ptr %1119, i64 8
  %1144 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1143) #6, !srcloc !57
  br label %1145

1145:                                             ; preds = %1142, %1140, %1136, %1128, %1116, %1109
  %1146 = phi i64 [ %1006, %1116 ], [ %1122, %1128 ], [ %1122, %1142 ], [ %1122, %1140 ], [ %1122, %1136 ], [ %1006, %1109 ]
  %1147 = phi i1 [ %1117, %1116 ], [ true, %1128 ], [ false, %1142 ], [ false, %1140 ], [ true, %1136 ], [ true, %1109 ]
  br i1 %1147, label %1152, label %1148

1148:                                             ; preds = %1145, %1104, %1074
  %1149 = phi i32 [ %1105, %1145 ], [ %1105, %1104 ], [ %1072, %1074 ]
  %1150 = phi i64 [ %1146, %1145 ], [ %1006, %1104 ], [ %1006, %1074 ]
  %1151 = phi i64 [ %1106, %1145 ], [ %1106, %1104 ], [ %1007, %1074 ]
  br label %1004, !llvm.loop !71

1152:                                             ; preds = %1145, %1071
  %1153 = phi i32 [ %1072, %1071 ], [ %1105, %1145 ]
  %1154 = icmp eq i32 %1153, 3
  br i1 %1154, label %1159, label %1155

1155:                                             ; preds = %1152
  %1156 = load ptr, ptr %8, align 8, !tbaa !20
  %1157 = getelementptr inbounds nuw i8, ptr %1156, i64 238888
  %1158 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1157, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1158, i64 %994) #6, !srcloc !49
  br label %1159

1159:                                             ; preds = %1155, %1152
  %1160 = phi i64 [ 0, %1155 ], [ %995, %1152 ]
  %1161 = icmp eq i64 %1160, 0
  br i1 %1161, label %1172, label %1162

1162:                                             ; preds = %1159
  %1163 = load ptr, ptr %8, align 8, !tbaa !20
  %1164 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1163, i64 %5
  %1165 = getelementptr inbounds nuw i8, ptr %1164, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1165, i64 %990) #6, !srcloc !49
  %1166 = load ptr, ptr %8, align 8, !tbaa !20
  %1167 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1166, i64 %5
  %1168 = getelementptr inbounds nuw i8, ptr %1167, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1168, i64 %969) #6, !srcloc !49
  %1169 = add nuw nsw i64 %962, 134216704
  %1170 = icmp samesign ult i64 %1169, %615
  %1171 = add nsw i64 %961, -134216704
  br i1 %1170, label %960, label %1172, !llvm.loop !72

1172:                                             ; preds = %1162, %1159, %954
  %1173 = phi i64 [ 0, %954 ], [ %1160, %1159 ], [ %1160, %1162 ]
  %1174 = load i32, ptr %80, align 4, !tbaa !18
  %1175 = sub i32 %71, %1174
  %1176 = load i32, ptr %88, align 8, !tbaa !19
  %1177 = icmp ult i32 %1175, %1176
  %1178 = load ptr, ptr %8, align 8, !tbaa !20
  %1179 = getelementptr inbounds nuw i8, ptr %1178, i64 25088
  %1180 = getelementptr inbounds nuw i8, ptr %1178, i64 38168
  %1181 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1180, i64 %5
  %1182 = select i1 %1177, ptr %1179, ptr %1181
  %1183 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1182, i64 %852
  %1184 = getelementptr inbounds nuw i8, ptr %1183, i64 8
  store i64 %1173, ptr %1184, align 8, !tbaa !79
  %1185 = getelementptr inbounds nuw i8, ptr %1183, i64 16
  store i64 %5, ptr %1185, align 8, !tbaa !77
  %1186 = lshr i64 %830, 5
  %1187 = add nuw nsw i64 %1186, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1183, i64 %1187) #6, !srcloc !67
  br label %1188

1188:                                             ; preds = %1172, %953
  %1189 = phi i64 [ %1173, %1172 ], [ 0, %953 ]
  %1190 = trunc i64 %1189 to i32
  %1191 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1190, i32 0, i32 31)
  %1192 = zext i32 %1191 to i64
  %1193 = lshr i64 %1189, 32
  %1194 = trunc nuw i64 %1193 to i32
  %1195 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1194, i32 0, i32 31)
  %1196 = zext i32 %1195 to i64
  %1197 = shl nuw i64 %1196, 32
  %1198 = or disjoint i64 %1197, %1192
  br label %1199

1199:                                             ; preds = %1199, %1188
  %1200 = phi i64 [ %1198, %1188 ], [ %1216, %1199 ]
  %1201 = phi i32 [ 0, %1188 ], [ %1215, %1199 ]
  %1202 = phi i64 [ 0, %1188 ], [ %1214, %1199 ]
  %1203 = and i64 %1200, 15
  %1204 = icmp ult i64 %1200, 16
  %1205 = select i1 %1204, i64 0, i64 16
  %1206 = or disjoint i64 %1205, %1203
  %1207 = icmp samesign ugt i64 %1206, %596
  %1208 = zext i1 %1207 to i32
  %1209 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1208) #6, !srcloc !73
  %1210 = and i32 %1209, 15
  %1211 = zext nneg i32 %1210 to i64
  %1212 = zext nneg i32 %1201 to i64
  %1213 = shl i64 %1211, %1212
  %1214 = or i64 %1213, %1202
  %1215 = add i32 %1201, 4
  %1216 = lshr i64 %1200, 4
  %1217 = icmp ugt i32 %1209, 15
  br i1 %1217, label %1199, label %1218, !llvm.loop !74

1218:                                             ; preds = %1199
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1219 = icmp eq i64 %1214, 0
  %1220 = add i64 %611, %595
  %1221 = sub i64 %610, %595
  br i1 %1219, label %1222, label %609, !llvm.loop !85

1222:                                             ; preds = %834, %609, %1218
  %1223 = or i1 %10, %612
  br i1 %1223, label %1256, label %1224

1224:                                             ; preds = %1222
  %1225 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %1226 = load ptr, ptr %1225, align 8, !tbaa !22
  %1227 = getelementptr inbounds nuw i8, ptr %1226, i64 4
  %1228 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1227) #6, !srcloc !23
  %1229 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %1230 = load ptr, ptr %1229, align 8, !tbaa !24
  %1231 = add i32 %1228, 1
  %1232 = cmpxchg ptr %1230, i32 %1228, i32 %1231 seq_cst seq_cst, align 4
  %1233 = extractvalue { i32, i1 } %1232, 1
  br i1 %1233, label %1234, label %1239

1234:                                             ; preds = %1224
  %1235 = getelementptr inbounds nuw i8, ptr %1226, i64 12
  store i32 2, ptr %1235, align 4, !tbaa !25
  %1236 = getelementptr inbounds nuw i8, ptr %1226, i64 16
  store i32 %71, ptr %1236, align 8, !tbaa !40
  %1237 = getelementptr inbounds nuw i8, ptr %1226, i64 20
  store i32 0, ptr %1237, align 4, !tbaa !41
  %1238 = getelementptr inbounds nuw i8, ptr %1226, i64 24
  store i64 0, ptr %1238, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1226, i32 %1231) #6, !srcloc !29
  br label %1241

1239:                                             ; preds = %1224
  %1240 = getelementptr inbounds nuw i8, ptr %1226, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1240, i32 1) #6, !srcloc !30
  br label %1241

1241:                                             ; preds = %1239, %1234
  %1242 = getelementptr inbounds nuw i8, ptr %1226, i64 48
  %1243 = load i32, ptr %1242, align 8, !tbaa !31
  %1244 = icmp eq i32 %1243, 0
  br i1 %1244, label %1256, label %1245

1245:                                             ; preds = %1241
  %1246 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1247 = getelementptr inbounds nuw i8, ptr %1226, i64 52
  br label %1248

1248:                                             ; preds = %1251, %1245
  %1249 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1247) #6, !srcloc !33
  %1250 = icmp eq i32 %1249, 0
  br i1 %1250, label %1251, label %1255

1251:                                             ; preds = %1248
  %1252 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1253 = sub i64 %1252, %1246
  %1254 = icmp ult i64 %1253, 5000000000
  br i1 %1254, label %1248, label %1255, !llvm.loop !34

1255:                                             ; preds = %1251, %1248
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1256

1256:                                             ; preds = %1222, %1241, %1255, %232, %587
  %1257 = phi i1 [ %588, %587 ], [ true, %232 ], [ false, %1255 ], [ false, %1241 ], [ %612, %1222 ]
  %1258 = load i32, ptr %80, align 4, !tbaa !18
  %1259 = sub i32 %71, %1258
  %1260 = load i32, ptr %88, align 8, !tbaa !19
  %1261 = icmp ult i32 %1259, %1260
  br i1 %1261, label %1262, label %1273

1262:                                             ; preds = %1256
  %1263 = getelementptr inbounds nuw i8, ptr %8, i64 48
  %1264 = load i64, ptr %1263, align 8, !tbaa !43
  %1265 = icmp ult i64 %4, %1264
  br i1 %1265, label %1586, label %1266

1266:                                             ; preds = %1262
  %1267 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %1268 = zext nneg i32 %1259 to i64
  %1269 = shl nuw i64 1, %1268
  %1270 = load i64, ptr %1267, align 8, !tbaa !44
  %1271 = and i64 %1270, %1269
  %1272 = icmp eq i64 %1271, 0
  br i1 %1272, label %1586, label %1275

1273:                                             ; preds = %1256
  %1274 = icmp ugt i64 %4, 4096
  br i1 %1274, label %1275, label %1586

1275:                                             ; preds = %1273, %1266
  %1276 = load ptr, ptr %8, align 8, !tbaa !20
  br i1 %1261, label %1277, label %1279

1277:                                             ; preds = %1275
  %1278 = ptrtoint ptr %70 to i64
  br label %1290

1279:                                             ; preds = %1275
  %1280 = getelementptr inbounds nuw i8, ptr %1276, i64 236824
  %1281 = load i64, ptr %1280, align 8, !tbaa !21
  %1282 = getelementptr inbounds nuw i8, ptr %1276, i64 236832
  %1283 = load i64, ptr %1282, align 8, !tbaa !21
  %1284 = ptrtoint ptr %70 to i64
  %1285 = sub i64 %1284, %1281
  %1286 = icmp uge i64 %1285, %1283
  %1287 = sub nuw i64 %1283, %1285
  %1288 = icmp ugt i64 %4, %1287
  %1289 = select i1 %1286, i1 true, i1 %1288
  br i1 %1289, label %1290, label %1346

1290:                                             ; preds = %1277, %1279
  %1291 = phi i64 [ %1278, %1277 ], [ %1284, %1279 ]
  %1292 = getelementptr inbounds nuw i8, ptr %1276, i64 24576
  %1293 = getelementptr inbounds nuw i8, ptr %1276, i64 27912
  br label %1294

1294:                                             ; preds = %1342, %1290
  %1295 = phi i32 [ 0, %1290 ], [ %1343, %1342 ]
  %1296 = zext i32 %1295 to i64
  %1297 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %1292, i64 %1296
  %1298 = load i64, ptr %1297, align 8, !tbaa !21
  %1299 = getelementptr inbounds nuw i8, ptr %1297, i64 8
  %1300 = load i64, ptr %1299, align 8, !tbaa !21
  %1301 = sub i64 %1291, %1298
  %1302 = icmp ult i64 %1301, %1300
  %1303 = sub i64 %1300, %1301
  %1304 = icmp ule i64 %4, %1303
  %1305 = and i1 %1302, %1304
  %1306 = or disjoint i32 %1295, 1
  %1307 = zext i32 %1306 to i64
  %1308 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %1292, i64 %1307
  %1309 = load i64, ptr %1308, align 8, !tbaa !21
  %1310 = getelementptr inbounds nuw i8, ptr %1308, i64 8
  %1311 = load i64, ptr %1310, align 8, !tbaa !21
  %1312 = sub i64 %1291, %1309
  %1313 = icmp ult i64 %1312, %1311
  %1314 = sub i64 %1311, %1312
  %1315 = icmp ule i64 %4, %1314
  %1316 = and i1 %1313, %1315
  %1317 = or i1 %1305, %1316
  %1318 = or disjoint i32 %1295, 2
  %1319 = zext i32 %1318 to i64
  %1320 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %1292, i64 %1319
  %1321 = load i64, ptr %1320, align 8, !tbaa !21
  %1322 = getelementptr inbounds nuw i8, ptr %1320, i64 8
  %1323 = load i64, ptr %1322, align 8, !tbaa !21
  %1324 = sub i64 %1291, %1321
  %1325 = icmp ult i64 %1324, %1323
  %1326 = sub i64 %1323, %1324
  %1327 = icmp ule i64 %4, %1326
  %1328 = and i1 %1325, %1327
  %1329 = or i1 %1317, %1328
  %1330 = or disjoint i32 %1295, 3
  %1331 = zext i32 %1330 to i64
  %1332 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %1292, i64 %1331
  %1333 = load i64, ptr %1332, align 8, !tbaa !21
  %1334 = getelementptr inbounds nuw i8, ptr %1332, i64 8
  %1335 = load i64, ptr %1334, align 8, !tbaa !21
  %1336 = sub i64 %1291, %1333
  %1337 = icmp ult i64 %1336, %1335
  %1338 = sub i64 %1335, %1336
  %1339 = icmp ule i64 %4, %1338
  %1340 = and i1 %1337, %1339
  %1341 = or i1 %1329, %1340
  br i1 %1341, label %1346, label %1342

1342:                                             ; preds = %1294
  %1343 = add i32 %1295, 4
  %1344 = load i32, ptr %1293, align 8, !tbaa !50
  %1345 = icmp ult i32 %1343, %1344
  br i1 %1345, label %1294, label %1586, !llvm.loop !54

1346:                                             ; preds = %1294, %1279
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %1556, label %1347

1347:                                             ; preds = %1346
  br i1 %1257, label %1348, label %1483

1348:                                             ; preds = %1347
  %1349 = load ptr, ptr %8, align 8, !tbaa !20
  %1350 = getelementptr inbounds nuw i8, ptr %1349, i64 238888
  %1351 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1350, i64 %5
  %1352 = load i32, ptr %80, align 4, !tbaa !18
  %1353 = sub i32 %71, %1352
  %1354 = load i32, ptr %88, align 8, !tbaa !19
  %1355 = icmp ult i32 %1353, %1354
  br i1 %1355, label %1363, label %1356

1356:                                             ; preds = %1348
  %1357 = getelementptr inbounds nuw i8, ptr %1351, i64 8
  %1358 = getelementptr inbounds nuw i8, ptr %1351, i64 16
  %1359 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1357) #6, !srcloc !60
  %1360 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1358) #6, !srcloc !57
  %1361 = icmp eq i64 %1359, %1360
  %1362 = load ptr, ptr %8, align 8, !tbaa !20
  br label %1363

1363:                                             ; preds = %1356, %1348
  %1364 = phi ptr [ %1349, %1348 ], [ %1362, %1356 ]
  %1365 = phi i64 [ 0, %1348 ], [ %1359, %1356 ]
  %1366 = phi i1 [ true, %1348 ], [ %1361, %1356 ]
  %1367 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1364, i64 %5
  %1368 = getelementptr inbounds nuw i8, ptr %1367, i64 48
  %1369 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1368) #6, !srcloc !57
  %1370 = load ptr, ptr %8, align 8, !tbaa !20
  %1371 = getelementptr inbounds nuw i8, ptr %1370, i64 238888
  %1372 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1371, i64 %5
  %1373 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1372) #6, !srcloc !57
  %1374 = icmp eq i64 %1373, 0
  br i1 %1374, label %1375, label %1483

1375:                                             ; preds = %1363
  %1376 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %1377 = load i64, ptr %1376, align 8, !tbaa !59
  %1378 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %1379 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %1380

1380:                                             ; preds = %1461, %1375
  %1381 = phi i64 [ 0, %1375 ], [ %1462, %1461 ]
  %1382 = phi i64 [ 0, %1375 ], [ %1463, %1461 ]
  %1383 = phi i32 [ 24, %1375 ], [ %1398, %1461 ]
  %1384 = load ptr, ptr %8, align 8, !tbaa !20
  %1385 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1384, i64 %5
  %1386 = getelementptr inbounds nuw i8, ptr %1385, i64 56
  %1387 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1386) #6, !srcloc !60
  %1388 = icmp ult i64 %1387, %1369
  br i1 %1388, label %1389, label %1395

1389:                                             ; preds = %1380
  %1390 = getelementptr inbounds nuw i8, ptr %1385, i64 8
  %1391 = load ptr, ptr %1390, align 8, !tbaa !61
  %1392 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1391) #6, !srcloc !60
  %1393 = icmp ult i64 %1392, %1369
  br i1 %1393, label %1395, label %1394

1394:                                             ; preds = %1389
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1386, i64 %1392) #6, !srcloc !64
  br label %1395

1395:                                             ; preds = %1394, %1389, %1380
  %1396 = phi i1 [ true, %1380 ], [ true, %1394 ], [ false, %1389 ]
  br i1 %1396, label %1464, label %1397

1397:                                             ; preds = %1395
  %1398 = add i32 %1383, 1
  %1399 = and i32 %1398, 31
  %1400 = icmp eq i32 %1399, 0
  br i1 %1400, label %1401, label %1461

1401:                                             ; preds = %1397
  %1402 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1403 = icmp eq i64 %1382, 0
  br i1 %1403, label %1418, label %1404

1404:                                             ; preds = %1401
  %1405 = load ptr, ptr %8, align 8, !tbaa !20
  %1406 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1405, i64 %5
  %1407 = getelementptr inbounds nuw i8, ptr %1406, i64 27944
  %1408 = getelementptr inbounds nuw i8, ptr %1406, i64 27952
  %1409 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1408) #6, !srcloc !57
  %1410 = add i64 %1409, 2000
  %1411 = icmp ugt i64 %1402, %1410
  br i1 %1411, label %1412, label %1418

1412:                                             ; preds = %1404
  %1413 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1408, i64 %1409, i64 %1402) #6, !srcloc !68
  %1414 = icmp eq i64 %1413, %1409
  br i1 %1414, label %1415, label %1418

1415:                                             ; preds = %1412
  %1416 = tail call i64 @llvm.umax.i64(i64 %1382, i64 %1409)
  %1417 = sub i64 %1402, %1416
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1407, i64 %1417) #6, !srcloc !49
  br label %1418

1418:                                             ; preds = %1415, %1412, %1404, %1401
  %1419 = phi i64 [ %1402, %1401 ], [ %1382, %1404 ], [ %1382, %1412 ], [ %1382, %1415 ]
  %1420 = and i32 %1398, 992
  %1421 = icmp eq i32 %1420, 0
  br i1 %1421, label %1422, label %1461

1422:                                             ; preds = %1418
  %1423 = sub i64 %1402, %1419
  %1424 = load ptr, ptr %1378, align 8, !tbaa !69
  %1425 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1424) #6, !srcloc !33
  %1426 = icmp eq i32 %1425, 0
  br i1 %1426, label %1427, label %1464

1427:                                             ; preds = %1422
  %1428 = icmp ult i64 %1423, 50000000
  br i1 %1428, label %1429, label %1431

1429:                                             ; preds = %1427
  %1430 = icmp ugt i64 %1423, %1377
  br label %1458

1431:                                             ; preds = %1427
  %1432 = load ptr, ptr %1379, align 8, !tbaa !70
  %1433 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1432) #6, !srcloc !57
  %1434 = icmp eq i64 %1381, 0
  %1435 = select i1 %1434, i64 %1433, i64 %1381
  %1436 = getelementptr inbounds nuw i8, ptr %1432, i64 24
  %1437 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1436) #6, !srcloc !57
  %1438 = icmp ugt i64 %1435, %1437
  br i1 %1438, label %1441, label %1439

1439:                                             ; preds = %1431
  %1440 = getelementptr inbounds nuw i8, ptr %1432, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1440, i64 1) #6, !srcloc !64
  br label %1441

1441:                                             ; preds = %1439, %1431
  %1442 = sub i64 %1433, %1435
  %1443 = add i64 %1442, 125000000
  %1444 = tail call i64 @llvm.umin.i64(i64 %1423, i64 %1443)
  %1445 = icmp ugt i64 %1444, %1377
  %1446 = lshr i64 %1423, 5
  %1447 = icmp ugt i64 %1446, %1377
  %1448 = or i1 %1447, %1445
  br i1 %1448, label %1464, label %1449

1449:                                             ; preds = %1441
  %1450 = getelementptr inbounds nuw i8, ptr %1432, i64 16
  %1451 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1450) #6, !srcloc !57
  %1452 = icmp eq i64 %1451, 0
  br i1 %1452, label %1453, label %1464

1453:                                             ; preds = %1449
  %1454 = icmp ugt i64 %1442, 199999999
  br i1 %1454, label %1455, label %1458

1455:                                             ; preds = %1453
  %1456 = getelementptr inbounds nuw i8, ptr %1432, i64 8
  %1457 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1456) #6, !srcloc !57
  br label %1458

1458:                                             ; preds = %1455, %1453, %1429
  %1459 = phi i64 [ %1381, %1429 ], [ %1435, %1453 ], [ %1435, %1455 ]
  %1460 = phi i1 [ %1430, %1429 ], [ false, %1453 ], [ false, %1455 ]
  br i1 %1460, label %1464, label %1461

1461:                                             ; preds = %1458, %1418, %1397
  %1462 = phi i64 [ %1459, %1458 ], [ %1381, %1418 ], [ %1381, %1397 ]
  %1463 = phi i64 [ %1419, %1458 ], [ %1419, %1418 ], [ %1382, %1397 ]
  br label %1380, !llvm.loop !80

1464:                                             ; preds = %1458, %1449, %1441, %1422, %1395
  %1465 = xor i1 %1396, true
  %1466 = select i1 %1465, i1 true, i1 %1366
  br i1 %1466, label %1482, label %1467

1467:                                             ; preds = %1464
  %1468 = load i32, ptr %80, align 4, !tbaa !18
  %1469 = sub i32 %71, %1468
  %1470 = load i32, ptr %88, align 8, !tbaa !19
  %1471 = icmp ult i32 %1469, %1470
  br i1 %1471, label %1480, label %1472

1472:                                             ; preds = %1467
  %1473 = load ptr, ptr %8, align 8, !tbaa !20
  %1474 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1473, i64 %5
  %1475 = getelementptr inbounds nuw i8, ptr %1474, i64 8
  %1476 = load ptr, ptr %1475, align 8, !tbaa !61
  %1477 = getelementptr inbounds nuw i8, ptr %1476, i64 8
  %1478 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1477) #6, !srcloc !60
  %1479 = icmp eq i64 %1478, 0
  br i1 %1479, label %1480, label %1483

1480:                                             ; preds = %1472, %1467
  %1481 = getelementptr inbounds nuw i8, ptr %1351, i64 16
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1481, i64 %1365) #6, !srcloc !64
  br label %1520

1482:                                             ; preds = %1464
  br i1 %1396, label %1520, label %1483

1483:                                             ; preds = %1482, %1472, %1363, %1347
  %1484 = load i32, ptr %80, align 4, !tbaa !18
  %1485 = sub i32 %71, %1484
  %1486 = load i32, ptr %88, align 8, !tbaa !19
  %1487 = icmp ult i32 %1485, %1486
  br i1 %1487, label %1520, label %1488

1488:                                             ; preds = %1483
  %1489 = load ptr, ptr %8, align 8, !tbaa !20
  %1490 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1489, i64 %5
  %1491 = getelementptr inbounds nuw i8, ptr %1490, i64 24
  %1492 = load ptr, ptr %1491, align 8, !tbaa !86
  %1493 = getelementptr inbounds nuw i8, ptr %1492, i64 8
  %1494 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1489, i64 %5
  %1495 = getelementptr inbounds nuw i8, ptr %1494, i64 238912
  %1496 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1497 = add i64 %4, 1000000000
  br label %1498

1498:                                             ; preds = %1501, %1488
  %1499 = tail call i64 asm sideeffect "atom.relaxed.sys.global.exch.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1495, i64 1) #6, !srcloc !87
  %1500 = icmp eq i64 %1499, 0
  br i1 %1500, label %1505, label %1501

1501:                                             ; preds = %1498
  %1502 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1503 = sub i64 %1502, %1496
  %1504 = icmp ult i64 %1503, %1497
  br i1 %1504, label %1498, label %1520, !llvm.loop !88

1505:                                             ; preds = %1498
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  %1506 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1493) #6, !srcloc !57
  %1507 = add i64 %1506, 1
  %1508 = getelementptr inbounds nuw i8, ptr %1492, i64 24
  %1509 = ptrtoint ptr %70 to i64
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1508, i64 %1509) #6, !srcloc !64
  %1510 = getelementptr inbounds nuw i8, ptr %1492, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1510, i64 %4) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1493, i64 %1507) #6, !srcloc !67
  %1511 = getelementptr inbounds nuw i8, ptr %1492, i64 16
  br label %1512

1512:                                             ; preds = %1515, %1505
  %1513 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1511) #6, !srcloc !60
  %1514 = icmp eq i64 %1513, %1507
  br i1 %1514, label %1519, label %1515

1515:                                             ; preds = %1512
  %1516 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1517 = sub i64 %1516, %1496
  %1518 = icmp ult i64 %1517, %1497
  br i1 %1518, label %1512, label %1519, !llvm.loop !89

1519:                                             ; preds = %1515, %1512
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1495, i64 0) #6, !srcloc !67
  br label %1520

1520:                                             ; preds = %1501, %1480, %1482, %1483, %1519
  %1521 = phi i1 [ false, %1483 ], [ true, %1480 ], [ false, %1519 ], [ true, %1482 ], [ false, %1501 ]
  br i1 %1521, label %1554, label %1522

1522:                                             ; preds = %1520
  %1523 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %1524 = load ptr, ptr %1523, align 8, !tbaa !22
  %1525 = getelementptr inbounds nuw i8, ptr %1524, i64 4
  %1526 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1525) #6, !srcloc !23
  %1527 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %1528 = load ptr, ptr %1527, align 8, !tbaa !24
  %1529 = add i32 %1526, 1
  %1530 = cmpxchg ptr %1528, i32 %1526, i32 %1529 seq_cst seq_cst, align 4
  %1531 = extractvalue { i32, i1 } %1530, 1
  br i1 %1531, label %1532, label %1537

1532:                                             ; preds = %1522
  %1533 = getelementptr inbounds nuw i8, ptr %1524, i64 12
  store i32 2, ptr %1533, align 4, !tbaa !25
  %1534 = getelementptr inbounds nuw i8, ptr %1524, i64 16
  store i32 %71, ptr %1534, align 8, !tbaa !40
  %1535 = getelementptr inbounds nuw i8, ptr %1524, i64 20
  store i32 0, ptr %1535, align 4, !tbaa !41
  %1536 = getelementptr inbounds nuw i8, ptr %1524, i64 24
  store i64 0, ptr %1536, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1524, i32 %1529) #6, !srcloc !29
  br label %1539

1537:                                             ; preds = %1522
  %1538 = getelementptr inbounds nuw i8, ptr %1524, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1538, i32 1) #6, !srcloc !30
  br label %1539

1539:                                             ; preds = %1537, %1532
  %1540 = getelementptr inbounds nuw i8, ptr %1524, i64 48
  %1541 = load i32, ptr %1540, align 8, !tbaa !31
  %1542 = icmp eq i32 %1541, 0
  br i1 %1542, label %1554, label %1543

1543:                                             ; preds = %1539
  %1544 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1545 = getelementptr inbounds nuw i8, ptr %1524, i64 52
  br label %1546

1546:                                             ; preds = %1549, %1543
  %1547 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1545) #6, !srcloc !33
  %1548 = icmp eq i32 %1547, 0
  br i1 %1548, label %1549, label %1553

1549:                                             ; preds = %1546
  %1550 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1551 = sub i64 %1550, %1544
  %1552 = icmp ult i64 %1551, 5000000000
  br i1 %1552, label %1546, label %1553, !llvm.loop !34

1553:                                             ; preds = %1549, %1546
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1554

1554:                                             ; preds = %1539, %1553, %1520
  %1555 = zext i1 %1521 to i32
  br label %1556

1556:                                             ; preds = %1346, %1554
  %1557 = phi i32 [ %1555, %1554 ], [ 1, %1346 ]
  %1558 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1557, i32 0, i32 31)
  %1559 = zext i32 %1558 to i64
  %1560 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %1561 = zext i32 %1560 to i64
  %1562 = shl nuw i64 %1561, 32
  %1563 = or disjoint i64 %1562, %1559
  %1564 = zext nneg i32 %9 to i64
  br label %1565

1565:                                             ; preds = %1556, %1565
  %1566 = phi i64 [ %1563, %1556 ], [ %1582, %1565 ]
  %1567 = phi i32 [ 0, %1556 ], [ %1581, %1565 ]
  %1568 = phi i64 [ 0, %1556 ], [ %1580, %1565 ]
  %1569 = and i64 %1566, 15
  %1570 = icmp ult i64 %1566, 16
  %1571 = select i1 %1570, i64 0, i64 16
  %1572 = or disjoint i64 %1571, %1569
  %1573 = icmp samesign ugt i64 %1572, %1564
  %1574 = zext i1 %1573 to i32
  %1575 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1574) #6, !srcloc !73
  %1576 = and i32 %1575, 15
  %1577 = zext nneg i32 %1576 to i64
  %1578 = zext nneg i32 %1567 to i64
  %1579 = shl i64 %1577, %1578
  %1580 = or i64 %1579, %1568
  %1581 = add i32 %1567, 4
  %1582 = lshr i64 %1566, 4
  %1583 = icmp ugt i32 %1575, 15
  br i1 %1583, label %1565, label %1584, !llvm.loop !74

1584:                                             ; preds = %1565
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1585 = icmp ne i64 %1580, 0
  br label %1586

1586:                                             ; preds = %1342, %1273, %1266, %1262, %1584
  %1587 = phi i1 [ %1585, %1584 ], [ %1257, %1273 ], [ %1257, %1262 ], [ %1257, %1266 ], [ %1257, %1342 ]
  %1588 = zext i1 %1587 to i64
  br label %1589

1589:                                             ; preds = %15, %64, %31, %50, %1586, %65
  %1590 = phi i64 [ 0, %65 ], [ 1, %15 ], [ %1588, %1586 ], [ 0, %50 ], [ 0, %31 ], [ 0, %64 ]
  ret i64 %1590
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_put_nbi(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5) local_unnamed_addr #1 {
  %7 = inttoptr i64 %1 to ptr addrspace(1)
  %8 = addrspacecast ptr addrspace(1) %7 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %10 = icmp ne i32 %9, 0
  %11 = getelementptr inbounds nuw i8, ptr %8, i64 84
  %12 = load i32, ptr %11, align 4, !tbaa !17
  %13 = zext i32 %12 to i64
  %14 = icmp ult i64 %5, %13
  br i1 %14, label %15, label %31

15:                                               ; preds = %6
  %16 = icmp eq i64 %4, 0
  br i1 %16, label %1259, label %17

17:                                               ; preds = %15
  %18 = load ptr, ptr %8, align 8, !tbaa !20
  %19 = getelementptr inbounds nuw i8, ptr %18, i64 236824
  %20 = load i64, ptr %19, align 8, !tbaa !21
  %21 = getelementptr inbounds nuw i8, ptr %18, i64 236832
  %22 = load i64, ptr %21, align 8, !tbaa !21
  %23 = sub i64 %2, %20
  %24 = icmp ugt i64 %23, 4095
  %25 = icmp ule i64 %23, %22
  %26 = select i1 %24, i1 %25, i1 false
  %27 = sub nuw i64 %22, %23
  %28 = icmp ule i64 %4, %27
  %29 = select i1 %26, i1 %28, i1 false
  %30 = or i1 %10, %29
  br i1 %30, label %65, label %32

31:                                               ; preds = %6
  br i1 %10, label %1259, label %32

32:                                               ; preds = %31, %17
  %33 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %34 = load ptr, ptr %33, align 8, !tbaa !22
  %35 = getelementptr inbounds nuw i8, ptr %34, i64 4
  %36 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %35) #6, !srcloc !23
  %37 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %38 = load ptr, ptr %37, align 8, !tbaa !24
  %39 = add i32 %36, 1
  %40 = cmpxchg ptr %38, i32 %36, i32 %39 seq_cst seq_cst, align 4
  %41 = extractvalue { i32, i1 } %40, 1
  br i1 %41, label %42, label %48

42:                                               ; preds = %32
  %43 = select i1 %14, i32 65, i32 64
  %44 = getelementptr inbounds nuw i8, ptr %34, i64 12
  store i32 %43, ptr %44, align 4, !tbaa !25
  %45 = select i1 %14, i64 %2, i64 %5
  %46 = getelementptr inbounds nuw i8, ptr %34, i64 24
  store i64 %45, ptr %46, align 8, !tbaa !27
  %47 = getelementptr inbounds nuw i8, ptr %34, i64 32
  store i64 %4, ptr %47, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %34, i32 %39) #6, !srcloc !29
  br label %50

48:                                               ; preds = %32
  %49 = getelementptr inbounds nuw i8, ptr %34, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %49, i32 1) #6, !srcloc !30
  br label %50

50:                                               ; preds = %48, %42
  %51 = getelementptr inbounds nuw i8, ptr %34, i64 48
  %52 = load i32, ptr %51, align 8, !tbaa !31
  %53 = icmp eq i32 %52, 0
  br i1 %53, label %1259, label %54

54:                                               ; preds = %50
  %55 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %56 = getelementptr inbounds nuw i8, ptr %34, i64 52
  br label %57

57:                                               ; preds = %60, %54
  %58 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %56) #6, !srcloc !33
  %59 = icmp eq i32 %58, 0
  br i1 %59, label %60, label %64

60:                                               ; preds = %57
  %61 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %62 = sub i64 %61, %55
  %63 = icmp ult i64 %62, 5000000000
  br i1 %63, label %57, label %64, !llvm.loop !34

64:                                               ; preds = %57, %60
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1259

65:                                               ; preds = %17
  br i1 %29, label %66, label %1259

66:                                               ; preds = %65
  %67 = inttoptr i64 %2 to ptr addrspace(1)
  %68 = addrspacecast ptr addrspace(1) %67 to ptr
  %69 = inttoptr i64 %3 to ptr addrspace(1)
  %70 = addrspacecast ptr addrspace(1) %69 to ptr
  %71 = trunc nuw i64 %5 to i32
  %72 = getelementptr inbounds nuw i8, ptr %8, i64 24
  %73 = load ptr, ptr %72, align 8, !tbaa !38
  %74 = load i32, ptr %73, align 4, !tbaa !3
  %75 = icmp eq i32 %74, 0
  %76 = ptrtoint ptr %68 to i64
  %77 = getelementptr inbounds nuw i8, ptr %8, i64 104
  %78 = getelementptr inbounds nuw i8, ptr %8, i64 80
  %79 = load i32, ptr %78, align 8, !tbaa !7
  %80 = getelementptr inbounds nuw i8, ptr %8, i64 92
  %81 = load i32, ptr %80, align 4, !tbaa !18
  %82 = sub i32 %79, %81
  %83 = zext i32 %82 to i64
  %84 = getelementptr inbounds nuw ptr, ptr %77, i64 %83
  %85 = load ptr, ptr %84, align 8, !tbaa !39
  %86 = ptrtoint ptr %85 to i64
  %87 = sub i32 %71, %81
  %88 = getelementptr inbounds nuw i8, ptr %8, i64 96
  %89 = load i32, ptr %88, align 8, !tbaa !19
  %90 = icmp uge i32 %87, %89
  br i1 %90, label %95, label %91

91:                                               ; preds = %66
  %92 = zext i32 %87 to i64
  %93 = getelementptr inbounds nuw ptr, ptr %77, i64 %92
  %94 = load ptr, ptr %93, align 8, !tbaa !39
  br label %95

95:                                               ; preds = %66, %91
  %96 = phi ptr [ %94, %91 ], [ inttoptr (i64 4611686018427387904 to ptr), %66 ]
  %97 = sub i64 %76, %86
  %98 = getelementptr inbounds nuw i8, ptr %96, i64 %97
  %99 = or i1 %75, %90
  %100 = select i1 %99, ptr %98, ptr %68
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %101 = load i32, ptr %80, align 4, !tbaa !18
  %102 = sub i32 %71, %101
  %103 = load i32, ptr %88, align 8, !tbaa !19
  %104 = icmp ult i32 %102, %103
  br i1 %104, label %105, label %233

105:                                              ; preds = %95
  %106 = getelementptr inbounds nuw i8, ptr %8, i64 48
  %107 = load i64, ptr %106, align 8, !tbaa !43
  %108 = icmp ult i64 %4, %107
  br i1 %108, label %116, label %109

109:                                              ; preds = %105
  %110 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %111 = zext nneg i32 %102 to i64
  %112 = shl nuw i64 1, %111
  %113 = load i64, ptr %110, align 8, !tbaa !44
  %114 = and i64 %113, %112
  %115 = icmp eq i64 %114, 0
  br i1 %115, label %116, label %235

116:                                              ; preds = %105, %109
  %117 = ptrtoint ptr %100 to i64
  %118 = ptrtoint ptr %70 to i64
  %119 = xor i64 %117, %118
  %120 = and i64 %119, 15
  %121 = icmp eq i64 %120, 0
  %122 = and i64 %119, 3
  %123 = icmp eq i64 %122, 0
  %124 = select i1 %123, i64 4, i64 1
  %125 = select i1 %121, i64 16, i64 %124
  %126 = icmp eq i64 %125, 1
  %127 = sub i64 0, %117
  %128 = add nsw i64 %125, -1
  %129 = and i64 %128, %127
  %130 = tail call i64 @llvm.umin.i64(i64 %4, i64 %129)
  %131 = select i1 %126, i64 %4, i64 %130
  %132 = sub i64 %4, %131
  %133 = sub nsw i64 0, %125
  %134 = and i64 %132, %133
  %135 = getelementptr inbounds nuw i8, ptr %100, i64 %131
  %136 = getelementptr inbounds nuw i8, ptr %70, i64 %131
  %137 = zext nneg i32 %9 to i64
  br i1 %121, label %138, label %186

138:                                              ; preds = %116
  %139 = lshr i64 %134, 4
  %140 = icmp samesign ugt i64 %139, %137
  br i1 %140, label %141, label %209

141:                                              ; preds = %138
  %142 = shl i64 %0, 2
  %143 = and i64 %142, 4294967292
  %144 = and i64 %0, 4294967295
  %145 = shl i64 %0, 1
  %146 = and i64 %145, 4294967294
  %147 = mul i64 %0, 3
  %148 = and i64 %147, 4294967295
  br label %149

149:                                              ; preds = %141, %183
  %150 = phi i64 [ %137, %141 ], [ %184, %183 ]
  %151 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %150
  %152 = load <4 x i32>, ptr %151, align 16, !tbaa !45
  %153 = add nuw nsw i64 %150, %144
  %154 = icmp samesign ult i64 %153, %139
  br i1 %154, label %155, label %158

155:                                              ; preds = %149
  %156 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %153
  %157 = load <4 x i32>, ptr %156, align 16, !tbaa !45
  br label %158

158:                                              ; preds = %155, %149
  %159 = phi <4 x i32> [ %157, %155 ], [ zeroinitializer, %149 ]
  %160 = add nuw nsw i64 %150, %146
  %161 = icmp samesign ult i64 %160, %139
  br i1 %161, label %162, label %165

162:                                              ; preds = %158
  %163 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %160
  %164 = load <4 x i32>, ptr %163, align 16, !tbaa !45
  br label %165

165:                                              ; preds = %162, %158
  %166 = phi <4 x i32> [ %164, %162 ], [ zeroinitializer, %158 ]
  %167 = add nuw nsw i64 %150, %148
  %168 = icmp samesign ult i64 %167, %139
  br i1 %168, label %169, label %172

169:                                              ; preds = %165
  %170 = getelementptr inbounds nuw <4 x i32>, ptr %136, i64 %167
  %171 = load <4 x i32>, ptr %170, align 16, !tbaa !45
  br label %172

172:                                              ; preds = %165, %169
  %173 = phi <4 x i32> [ %171, %169 ], [ zeroinitializer, %165 ]
  %174 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %150
  store <4 x i32> %152, ptr %174, align 16, !tbaa !45
  br i1 %154, label %175, label %177

175:                                              ; preds = %172
  %176 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %153
  store <4 x i32> %159, ptr %176, align 16, !tbaa !45
  br label %177

177:                                              ; preds = %175, %172
  br i1 %161, label %178, label %180

178:                                              ; preds = %177
  %179 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %160
  store <4 x i32> %166, ptr %179, align 16, !tbaa !45
  br label %180

180:                                              ; preds = %178, %177
  br i1 %168, label %181, label %183

181:                                              ; preds = %180
  %182 = getelementptr inbounds nuw <4 x i32>, ptr %135, i64 %167
  store <4 x i32> %173, ptr %182, align 16, !tbaa !45
  br label %183

183:                                              ; preds = %181, %180
  %184 = add nuw nsw i64 %150, %143
  %185 = icmp samesign ult i64 %184, %139
  br i1 %185, label %149, label %209, !llvm.loop !46

186:                                              ; preds = %116
  %187 = lshr i64 %134, 2
  %188 = icmp samesign ugt i64 %187, %137
  br i1 %188, label %189, label %209

189:                                              ; preds = %186
  %190 = shl i64 %0, 1
  %191 = and i64 %190, 4294967294
  %192 = and i64 %0, 4294967295
  br label %193

193:                                              ; preds = %189, %203
  %194 = phi i64 [ %137, %189 ], [ %207, %203 ]
  %195 = getelementptr inbounds nuw i32, ptr %136, i64 %194
  %196 = load i32, ptr %195, align 4, !tbaa !3
  %197 = add nuw nsw i64 %194, %192
  %198 = icmp samesign ult i64 %197, %187
  br i1 %198, label %199, label %203

199:                                              ; preds = %193
  %200 = getelementptr inbounds nuw i32, ptr %136, i64 %197
  %201 = load i32, ptr %200, align 4, !tbaa !3
  %202 = getelementptr inbounds nuw i32, ptr %135, i64 %194
  store i32 %196, ptr %202, align 4, !tbaa !3
  br label %203

203:                                              ; preds = %193, %199
  %204 = phi i64 [ %197, %199 ], [ %194, %193 ]
  %205 = phi i32 [ %201, %199 ], [ %196, %193 ]
  %206 = getelementptr inbounds nuw i32, ptr %135, i64 %204
  store i32 %205, ptr %206, align 4, !tbaa !3
  %207 = add nuw nsw i64 %194, %191
  %208 = icmp samesign ult i64 %207, %187
  br i1 %208, label %193, label %209, !llvm.loop !47

209:                                              ; preds = %203, %183, %186, %138
  %210 = sub i64 %4, %134
  %211 = icmp ugt i64 %210, %137
  br i1 %211, label %212, label %224

212:                                              ; preds = %209
  %213 = and i64 %0, 4294967295
  br label %214

214:                                              ; preds = %212, %214
  %215 = phi i64 [ %137, %212 ], [ %222, %214 ]
  %216 = icmp ult i64 %215, %131
  %217 = select i1 %216, i64 0, i64 %134
  %218 = add i64 %217, %215
  %219 = getelementptr inbounds nuw i8, ptr %70, i64 %218
  %220 = load i8, ptr %219, align 1, !tbaa !45
  %221 = getelementptr inbounds nuw i8, ptr %100, i64 %218
  store i8 %220, ptr %221, align 1, !tbaa !45
  %222 = add i64 %215, %213
  %223 = icmp ult i64 %222, %210
  br i1 %223, label %214, label %224, !llvm.loop !48

224:                                              ; preds = %214, %209
  br i1 %10, label %232, label %225

225:                                              ; preds = %224
  %226 = load ptr, ptr %8, align 8, !tbaa !20
  %227 = getelementptr inbounds nuw i8, ptr %226, i64 16384
  %228 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %227, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %228, i64 1) #6, !srcloc !49
  %229 = load ptr, ptr %8, align 8, !tbaa !20
  %230 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %229, i64 %5
  %231 = getelementptr inbounds nuw i8, ptr %230, i64 16392
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %231, i64 %4) #6, !srcloc !49
  br label %232

232:                                              ; preds = %225, %224
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br label %1256

233:                                              ; preds = %95
  %234 = icmp ugt i64 %4, 4096
  br i1 %234, label %235, label %589

235:                                              ; preds = %109, %233
  %236 = load ptr, ptr %8, align 8, !tbaa !20
  br i1 %104, label %237, label %239

237:                                              ; preds = %235
  %238 = ptrtoint ptr %70 to i64
  br label %250

239:                                              ; preds = %235
  %240 = getelementptr inbounds nuw i8, ptr %236, i64 236824
  %241 = load i64, ptr %240, align 8, !tbaa !21
  %242 = getelementptr inbounds nuw i8, ptr %236, i64 236832
  %243 = load i64, ptr %242, align 8, !tbaa !21
  %244 = ptrtoint ptr %70 to i64
  %245 = sub i64 %244, %241
  %246 = icmp uge i64 %245, %243
  %247 = sub nuw i64 %243, %245
  %248 = icmp ugt i64 %4, %247
  %249 = select i1 %246, i1 true, i1 %248
  br i1 %249, label %250, label %306

250:                                              ; preds = %237, %239
  %251 = phi i64 [ %238, %237 ], [ %244, %239 ]
  %252 = getelementptr inbounds nuw i8, ptr %236, i64 24576
  %253 = getelementptr inbounds nuw i8, ptr %236, i64 27912
  br label %254

254:                                              ; preds = %302, %250
  %255 = phi i32 [ 0, %250 ], [ %303, %302 ]
  %256 = zext i32 %255 to i64
  %257 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %256
  %258 = load i64, ptr %257, align 8, !tbaa !21
  %259 = getelementptr inbounds nuw i8, ptr %257, i64 8
  %260 = load i64, ptr %259, align 8, !tbaa !21
  %261 = sub i64 %251, %258
  %262 = icmp ult i64 %261, %260
  %263 = sub i64 %260, %261
  %264 = icmp ule i64 %4, %263
  %265 = and i1 %262, %264
  %266 = or disjoint i32 %255, 1
  %267 = zext i32 %266 to i64
  %268 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %267
  %269 = load i64, ptr %268, align 8, !tbaa !21
  %270 = getelementptr inbounds nuw i8, ptr %268, i64 8
  %271 = load i64, ptr %270, align 8, !tbaa !21
  %272 = sub i64 %251, %269
  %273 = icmp ult i64 %272, %271
  %274 = sub i64 %271, %272
  %275 = icmp ule i64 %4, %274
  %276 = and i1 %273, %275
  %277 = or i1 %265, %276
  %278 = or disjoint i32 %255, 2
  %279 = zext i32 %278 to i64
  %280 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %279
  %281 = load i64, ptr %280, align 8, !tbaa !21
  %282 = getelementptr inbounds nuw i8, ptr %280, i64 8
  %283 = load i64, ptr %282, align 8, !tbaa !21
  %284 = sub i64 %251, %281
  %285 = icmp ult i64 %284, %283
  %286 = sub i64 %283, %284
  %287 = icmp ule i64 %4, %286
  %288 = and i1 %285, %287
  %289 = or i1 %277, %288
  %290 = or disjoint i32 %255, 3
  %291 = zext i32 %290 to i64
  %292 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %252, i64 %291
  %293 = load i64, ptr %292, align 8, !tbaa !21
  %294 = getelementptr inbounds nuw i8, ptr %292, i64 8
  %295 = load i64, ptr %294, align 8, !tbaa !21
  %296 = sub i64 %251, %293
  %297 = icmp ult i64 %296, %295
  %298 = sub i64 %295, %296
  %299 = icmp ule i64 %4, %298
  %300 = and i1 %297, %299
  %301 = or i1 %289, %300
  br i1 %301, label %306, label %302

302:                                              ; preds = %254
  %303 = add i32 %255, 4
  %304 = load i32, ptr %253, align 8, !tbaa !50
  %305 = icmp ult i32 %303, %304
  br i1 %305, label %254, label %589, !llvm.loop !54

306:                                              ; preds = %254, %239
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %559, label %307

307:                                              ; preds = %306
  %308 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %309 = ptrtoint ptr %100 to i64
  %310 = ptrtoint ptr %70 to i64
  %311 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %312 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %313

313:                                              ; preds = %515, %307
  %314 = phi i64 [ %4, %307 ], [ %524, %515 ]
  %315 = phi i64 [ 0, %307 ], [ %522, %515 ]
  %316 = tail call i64 @llvm.umin.i64(i64 %314, i64 134216704)
  %317 = trunc nuw nsw i64 %316 to i32
  %318 = add nuw nsw i32 %317, 4194271
  %319 = udiv i32 %318, 4194272
  %320 = tail call i32 @llvm.umax.i32(i32 %319, i32 1)
  %321 = sub nuw i64 %4, %315
  %322 = tail call i64 @llvm.umin.i64(i64 %321, i64 134216704)
  %323 = trunc nuw nsw i64 %322 to i32
  %324 = add nuw nsw i32 %323, 4194271
  %325 = udiv i32 %324, 4194272
  %326 = load ptr, ptr %8, align 8, !tbaa !20
  %327 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %326, i64 %5
  %328 = load ptr, ptr %327, align 8, !tbaa !39
  %329 = getelementptr inbounds nuw i8, ptr %327, i64 24
  %330 = load ptr, ptr %329, align 8, !tbaa !55
  %331 = getelementptr inbounds nuw i8, ptr %327, i64 32
  %332 = load i64, ptr %331, align 8, !tbaa !21
  %333 = getelementptr inbounds nuw i8, ptr %327, i64 40
  %334 = getelementptr inbounds nuw i8, ptr %327, i64 56
  %335 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %334) #6, !srcloc !57
  %336 = getelementptr inbounds nuw i8, ptr %327, i64 48
  %337 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %336) #6, !srcloc !57
  %338 = load ptr, ptr %8, align 8, !tbaa !20
  %339 = getelementptr inbounds nuw i8, ptr %338, i64 238888
  %340 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %339, i64 %5
  %341 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %340) #6, !srcloc !57
  %342 = icmp eq i64 %341, 0
  %343 = zext nneg i32 %325 to i64
  %344 = shl nuw nsw i64 %343, 5
  %345 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %333, i64 %344) #6, !srcloc !58
  %346 = shl nuw nsw i32 %325, 5
  %347 = zext nneg i32 %346 to i64
  %348 = add i64 %345, %347
  %349 = select i1 %342, i32 0, i32 4
  %350 = load i64, ptr %308, align 8, !tbaa !59
  %351 = sub i64 %348, %335
  %352 = icmp ult i64 %351, %332
  %353 = sub i64 %348, %332
  %354 = add i64 %353, 32
  %355 = add i64 %332, -1
  %356 = icmp eq i64 %337, %345
  br label %357

357:                                              ; preds = %501, %313
  %358 = phi i32 [ %349, %313 ], [ %502, %501 ]
  %359 = phi i64 [ 0, %313 ], [ %503, %501 ]
  %360 = phi i64 [ 0, %313 ], [ %504, %501 ]
  %361 = phi i32 [ 24, %313 ], [ %428, %501 ]
  %362 = icmp slt i32 %358, 2
  br i1 %362, label %363, label %416

363:                                              ; preds = %357
  br i1 %352, label %364, label %365

364:                                              ; preds = %376, %365, %363
  br label %383

365:                                              ; preds = %363
  %366 = load ptr, ptr %8, align 8, !tbaa !20
  %367 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %366, i64 %5
  %368 = getelementptr inbounds nuw i8, ptr %367, i64 56
  %369 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %368) #6, !srcloc !60
  %370 = icmp ult i64 %369, %354
  br i1 %370, label %371, label %364

371:                                              ; preds = %365
  %372 = getelementptr inbounds nuw i8, ptr %367, i64 8
  %373 = load ptr, ptr %372, align 8, !tbaa !61
  %374 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %373) #6, !srcloc !60
  %375 = icmp ult i64 %374, %354
  br i1 %375, label %377, label %376

376:                                              ; preds = %371
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %368, i64 %374) #6, !srcloc !64
  br label %364

377:                                              ; preds = %371
  %378 = icmp eq i32 %358, 0
  br i1 %378, label %379, label %416

379:                                              ; preds = %377
  %380 = load ptr, ptr %8, align 8, !tbaa !20
  %381 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %380, i64 %5
  %382 = getelementptr inbounds nuw i8, ptr %381, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %382, i64 1) #6, !srcloc !49
  br label %416

383:                                              ; preds = %364, %383
  %384 = phi i32 [ %414, %383 ], [ 0, %364 ]
  %385 = shl i32 %384, 5
  %386 = zext i32 %385 to i64
  %387 = add i64 %345, %386
  %388 = and i64 %387, %355
  %389 = zext nneg i32 %384 to i64
  %390 = mul nuw nsw i64 %389, 4194272
  %391 = add i64 %390, %315
  %392 = sub i64 %4, %391
  %393 = tail call i64 @llvm.umin.i64(i64 %392, i64 4194272)
  %394 = trunc nuw nsw i64 %393 to i32
  %395 = add i64 %391, %309
  %396 = add i64 %391, %310
  %397 = add nsw i32 %394, -1
  %398 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %397, i64 1
  %399 = trunc i64 %396 to i32
  %400 = insertelement <4 x i32> %398, i32 %399, i64 3
  %401 = lshr i64 %396, 32
  %402 = trunc nuw i64 %401 to i32
  %403 = trunc i64 %395 to i32
  %404 = lshr i64 %395, 32
  %405 = trunc nuw i64 %404 to i32
  %406 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %402, i64 0
  %407 = insertelement <4 x i32> %406, i32 %403, i64 1
  %408 = insertelement <4 x i32> %407, i32 %405, i64 2
  %409 = icmp samesign ult i32 %384, %325
  %410 = select i1 %409, <4 x i32> %400, <4 x i32> zeroinitializer
  %411 = select i1 %409, <4 x i32> %408, <4 x i32> zeroinitializer
  %412 = getelementptr inbounds nuw i8, ptr %328, i64 %388
  store <4 x i32> %410, ptr %412, align 16, !tbaa !45
  %413 = getelementptr inbounds nuw i8, ptr %412, i64 16
  store <4 x i32> %411, ptr %413, align 16, !tbaa !45
  %414 = add nuw nsw i32 %384, 1
  %415 = icmp eq i32 %414, %320
  br i1 %415, label %416, label %383, !llvm.loop !65

416:                                              ; preds = %383, %379, %377, %357
  %417 = phi i32 [ %358, %357 ], [ 1, %377 ], [ 1, %379 ], [ 2, %383 ]
  %418 = icmp eq i32 %417, 2
  br i1 %418, label %419, label %424

419:                                              ; preds = %416
  br i1 %356, label %423, label %420

420:                                              ; preds = %419
  %421 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %336) #6, !srcloc !57
  %422 = icmp eq i64 %421, %345
  br i1 %422, label %423, label %424

423:                                              ; preds = %420, %419
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %330, i64 %348) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %336, i64 %348) #6, !srcloc !67
  br label %424

424:                                              ; preds = %423, %420, %416
  %425 = phi i32 [ 3, %423 ], [ %417, %416 ], [ 2, %420 ]
  %426 = icmp samesign ugt i32 %425, 2
  br i1 %426, label %505, label %427

427:                                              ; preds = %424
  %428 = add i32 %361, 1
  %429 = and i32 %428, 31
  %430 = icmp eq i32 %429, 0
  br i1 %430, label %431, label %501

431:                                              ; preds = %427
  %432 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %433 = icmp eq i64 %360, 0
  br i1 %433, label %457, label %434

434:                                              ; preds = %431
  %435 = icmp eq i32 %425, 1
  br i1 %435, label %436, label %450

436:                                              ; preds = %434
  %437 = load ptr, ptr %8, align 8, !tbaa !20
  %438 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %437, i64 %5
  %439 = getelementptr inbounds nuw i8, ptr %438, i64 27944
  %440 = getelementptr inbounds nuw i8, ptr %438, i64 27952
  %441 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %440) #6, !srcloc !57
  %442 = add i64 %441, 2000
  %443 = icmp ugt i64 %432, %442
  br i1 %443, label %444, label %450

444:                                              ; preds = %436
  %445 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %440, i64 %441, i64 %432) #6, !srcloc !68
  %446 = icmp eq i64 %445, %441
  br i1 %446, label %447, label %450

447:                                              ; preds = %444
  %448 = tail call i64 @llvm.umax.i64(i64 %360, i64 %441)
  %449 = sub i64 %432, %448
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %439, i64 %449) #6, !srcloc !49
  br label %450

450:                                              ; preds = %447, %444, %436, %434
  %451 = load ptr, ptr %8, align 8, !tbaa !20
  %452 = getelementptr inbounds nuw i8, ptr %451, i64 238888
  %453 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %452, i64 %5
  %454 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %453) #6, !srcloc !57
  %455 = icmp eq i64 %454, 0
  %456 = select i1 %455, i32 %425, i32 4
  br label %457

457:                                              ; preds = %450, %431
  %458 = phi i32 [ %425, %431 ], [ %456, %450 ]
  %459 = phi i64 [ %432, %431 ], [ %360, %450 ]
  %460 = and i32 %428, 992
  %461 = icmp eq i32 %460, 0
  br i1 %461, label %462, label %501

462:                                              ; preds = %457
  %463 = sub i64 %432, %459
  %464 = load ptr, ptr %311, align 8, !tbaa !69
  %465 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %464) #6, !srcloc !33
  %466 = icmp eq i32 %465, 0
  br i1 %466, label %467, label %498

467:                                              ; preds = %462
  %468 = icmp ult i64 %463, 50000000
  br i1 %468, label %469, label %471

469:                                              ; preds = %467
  %470 = icmp ugt i64 %463, %350
  br label %498

471:                                              ; preds = %467
  %472 = load ptr, ptr %312, align 8, !tbaa !70
  %473 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %472) #6, !srcloc !57
  %474 = icmp eq i64 %359, 0
  %475 = select i1 %474, i64 %473, i64 %359
  %476 = getelementptr inbounds nuw i8, ptr %472, i64 24
  %477 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %476) #6, !srcloc !57
  %478 = icmp ugt i64 %475, %477
  br i1 %478, label %481, label %479

479:                                              ; preds = %471
  %480 = getelementptr inbounds nuw i8, ptr %472, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %480, i64 1) #6, !srcloc !64
  br label %481

481:                                              ; preds = %479, %471
  %482 = sub i64 %473, %475
  %483 = add i64 %482, 125000000
  %484 = tail call i64 @llvm.umin.i64(i64 %463, i64 %483)
  %485 = icmp ugt i64 %484, %350
  %486 = lshr i64 %463, 5
  %487 = icmp ugt i64 %486, %350
  %488 = or i1 %487, %485
  br i1 %488, label %498, label %489

489:                                              ; preds = %481
  %490 = getelementptr inbounds nuw i8, ptr %472, i64 16
  %491 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %490) #6, !srcloc !57
  %492 = icmp eq i64 %491, 0
  br i1 %492, label %493, label %498

493:                                              ; preds = %489
  %494 = icmp ugt i64 %482, 199999999
  br i1 %494, label %495, label %498

495:                                              ; preds = %493
  %496 = getelementptr inbounds nuw i8, ptr %472, i64 8
  %497 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %496) #6, !srcloc !57
  br label %498

498:                                              ; preds = %495, %493, %489, %481, %469, %462
  %499 = phi i64 [ %359, %469 ], [ %475, %481 ], [ %475, %495 ], [ %475, %493 ], [ %475, %489 ], [ %359, %462 ]
  %500 = phi i1 [ %470, %469 ], [ true, %481 ], [ false, %495 ], [ false, %493 ], [ true, %489 ], [ true, %462 ]
  br i1 %500, label %505, label %501

501:                                              ; preds = %498, %457, %427
  %502 = phi i32 [ %458, %498 ], [ %458, %457 ], [ %425, %427 ]
  %503 = phi i64 [ %499, %498 ], [ %359, %457 ], [ %359, %427 ]
  %504 = phi i64 [ %459, %498 ], [ %459, %457 ], [ %360, %427 ]
  br label %357, !llvm.loop !71

505:                                              ; preds = %498, %424
  %506 = phi i32 [ %425, %424 ], [ %458, %498 ]
  %507 = icmp eq i32 %506, 3
  br i1 %507, label %512, label %508

508:                                              ; preds = %505
  %509 = load ptr, ptr %8, align 8, !tbaa !20
  %510 = getelementptr inbounds nuw i8, ptr %509, i64 238888
  %511 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %510, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %511, i64 %347) #6, !srcloc !49
  br label %512

512:                                              ; preds = %508, %505
  %513 = phi i64 [ 0, %508 ], [ %348, %505 ]
  %514 = icmp ne i64 %513, 0
  br i1 %514, label %515, label %525

515:                                              ; preds = %512
  %516 = load ptr, ptr %8, align 8, !tbaa !20
  %517 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %516, i64 %5
  %518 = getelementptr inbounds nuw i8, ptr %517, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %518, i64 %343) #6, !srcloc !49
  %519 = load ptr, ptr %8, align 8, !tbaa !20
  %520 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %519, i64 %5
  %521 = getelementptr inbounds nuw i8, ptr %520, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %521, i64 %322) #6, !srcloc !49
  %522 = add i64 %315, 134216704
  %523 = icmp ult i64 %522, %4
  %524 = add i64 %314, -134216704
  br i1 %523, label %313, label %557, !llvm.loop !72

525:                                              ; preds = %512
  %526 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %527 = load ptr, ptr %526, align 8, !tbaa !22
  %528 = getelementptr inbounds nuw i8, ptr %527, i64 4
  %529 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %528) #6, !srcloc !23
  %530 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %531 = load ptr, ptr %530, align 8, !tbaa !24
  %532 = add i32 %529, 1
  %533 = cmpxchg ptr %531, i32 %529, i32 %532 seq_cst seq_cst, align 4
  %534 = extractvalue { i32, i1 } %533, 1
  br i1 %534, label %535, label %540

535:                                              ; preds = %525
  %536 = getelementptr inbounds nuw i8, ptr %527, i64 12
  store i32 2, ptr %536, align 4, !tbaa !25
  %537 = getelementptr inbounds nuw i8, ptr %527, i64 16
  store i32 %71, ptr %537, align 8, !tbaa !40
  %538 = getelementptr inbounds nuw i8, ptr %527, i64 20
  store i32 0, ptr %538, align 4, !tbaa !41
  %539 = getelementptr inbounds nuw i8, ptr %527, i64 24
  store i64 0, ptr %539, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %527, i32 %532) #6, !srcloc !29
  br label %542

540:                                              ; preds = %525
  %541 = getelementptr inbounds nuw i8, ptr %527, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %541, i32 1) #6, !srcloc !30
  br label %542

542:                                              ; preds = %540, %535
  %543 = getelementptr inbounds nuw i8, ptr %527, i64 48
  %544 = load i32, ptr %543, align 8, !tbaa !31
  %545 = icmp eq i32 %544, 0
  br i1 %545, label %557, label %546

546:                                              ; preds = %542
  %547 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %548 = getelementptr inbounds nuw i8, ptr %527, i64 52
  br label %549

549:                                              ; preds = %552, %546
  %550 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %548) #6, !srcloc !33
  %551 = icmp eq i32 %550, 0
  br i1 %551, label %552, label %556

552:                                              ; preds = %549
  %553 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %554 = sub i64 %553, %547
  %555 = icmp ult i64 %554, 5000000000
  br i1 %555, label %549, label %556, !llvm.loop !34

556:                                              ; preds = %552, %549
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %557

557:                                              ; preds = %515, %542, %556
  %558 = zext i1 %514 to i32
  br label %559

559:                                              ; preds = %557, %306
  %560 = phi i32 [ %558, %557 ], [ 1, %306 ]
  %561 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %560, i32 0, i32 31)
  %562 = zext i32 %561 to i64
  %563 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %564 = zext i32 %563 to i64
  %565 = shl nuw i64 %564, 32
  %566 = or disjoint i64 %565, %562
  %567 = zext nneg i32 %9 to i64
  br label %568

568:                                              ; preds = %559, %568
  %569 = phi i64 [ %566, %559 ], [ %585, %568 ]
  %570 = phi i32 [ 0, %559 ], [ %584, %568 ]
  %571 = phi i64 [ 0, %559 ], [ %583, %568 ]
  %572 = and i64 %569, 15
  %573 = icmp ult i64 %569, 16
  %574 = select i1 %573, i64 0, i64 16
  %575 = or disjoint i64 %574, %572
  %576 = icmp samesign ugt i64 %575, %567
  %577 = zext i1 %576 to i32
  %578 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %577) #6, !srcloc !73
  %579 = and i32 %578, 15
  %580 = zext nneg i32 %579 to i64
  %581 = zext nneg i32 %570 to i64
  %582 = shl i64 %580, %581
  %583 = or i64 %582, %571
  %584 = add i32 %570, 4
  %585 = lshr i64 %569, 4
  %586 = icmp ugt i32 %578, 15
  br i1 %586, label %568, label %587, !llvm.loop !74

587:                                              ; preds = %568
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %588 = icmp ne i64 %583, 0
  br label %1256

589:                                              ; preds = %302, %233
  br i1 %104, label %594, label %590

590:                                              ; preds = %589
  %591 = getelementptr inbounds nuw i8, ptr %8, i64 100
  %592 = load i32, ptr %591, align 4, !tbaa !75
  %593 = zext i32 %592 to i64
  br label %594

594:                                              ; preds = %589, %590
  %595 = phi i64 [ %593, %590 ], [ 1048576, %589 ]
  %596 = zext nneg i32 %9 to i64
  %597 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %598 = getelementptr inbounds nuw i8, ptr %8, i64 872
  %599 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %600 = getelementptr inbounds nuw i8, ptr %8, i64 8
  %601 = getelementptr inbounds nuw i8, ptr %8, i64 100
  %602 = shl i64 %0, 1
  %603 = and i64 %602, 4294967294
  %604 = and i64 %0, 4294967295
  %605 = shl i64 %0, 2
  %606 = and i64 %605, 4294967292
  %607 = mul i64 %0, 3
  %608 = and i64 %607, 4294967295
  br label %609

609:                                              ; preds = %1218, %594
  %610 = phi i64 [ 0, %594 ], [ %1221, %1218 ]
  %611 = phi i64 [ 0, %594 ], [ %1220, %1218 ]
  %612 = icmp uge i64 %611, %4
  br i1 %612, label %1222, label %613

613:                                              ; preds = %609
  %614 = sub nuw i64 %4, %611
  %615 = tail call i64 @llvm.umin.i64(i64 %614, i64 %595)
  %616 = getelementptr inbounds nuw i8, ptr %100, i64 %611
  br i1 %10, label %804, label %617

617:                                              ; preds = %613
  %618 = load i32, ptr %80, align 4, !tbaa !18
  %619 = sub i32 %71, %618
  %620 = load i32, ptr %88, align 8, !tbaa !19
  %621 = icmp ult i32 %619, %620
  %622 = load ptr, ptr %8, align 8, !tbaa !20
  %623 = getelementptr inbounds nuw i8, ptr %622, i64 25088
  %624 = getelementptr inbounds nuw i8, ptr %622, i64 38168
  %625 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %624, i64 %5
  %626 = select i1 %621, ptr %623, ptr %625
  %627 = getelementptr inbounds nuw i8, ptr %626, i64 768
  %628 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %627, i64 1) #6, !srcloc !58
  %629 = load i32, ptr %80, align 4, !tbaa !18
  %630 = sub i32 %71, %629
  %631 = load i32, ptr %88, align 8, !tbaa !19
  %632 = icmp ult i32 %630, %631
  %633 = load ptr, ptr %8, align 8, !tbaa !20
  %634 = getelementptr inbounds nuw i8, ptr %633, i64 25088
  %635 = getelementptr inbounds nuw i8, ptr %633, i64 38168
  %636 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %635, i64 %5
  %637 = select i1 %632, ptr %634, ptr %636
  %638 = and i64 %628, 31
  %639 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %637, i64 %638
  %640 = lshr i64 %628, 5
  br label %641

641:                                              ; preds = %687, %617
  %642 = phi i64 [ 0, %617 ], [ %688, %687 ]
  %643 = phi i64 [ 0, %617 ], [ %689, %687 ]
  %644 = phi i32 [ 24, %617 ], [ %648, %687 ]
  %645 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %639) #6, !srcloc !60
  %646 = icmp eq i64 %645, %640
  br i1 %646, label %690, label %647

647:                                              ; preds = %641
  %648 = add i32 %644, 1
  %649 = and i32 %648, 31
  %650 = icmp eq i32 %649, 0
  br i1 %650, label %651, label %687

651:                                              ; preds = %647
  %652 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %653 = icmp eq i64 %643, 0
  %654 = select i1 %653, i64 %652, i64 %643
  %655 = and i32 %648, 992
  %656 = icmp eq i32 %655, 0
  br i1 %656, label %657, label %687

657:                                              ; preds = %651
  %658 = load ptr, ptr %597, align 8, !tbaa !69
  %659 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %658) #6, !srcloc !33
  %660 = icmp eq i32 %659, 0
  br i1 %660, label %661, label %684

661:                                              ; preds = %657
  %662 = sub i64 %652, %654
  %663 = icmp ult i64 %662, 50000000
  br i1 %663, label %684, label %664

664:                                              ; preds = %661
  %665 = load ptr, ptr %598, align 8, !tbaa !70
  %666 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %665) #6, !srcloc !57
  %667 = icmp eq i64 %642, 0
  %668 = select i1 %667, i64 %666, i64 %642
  %669 = getelementptr inbounds nuw i8, ptr %665, i64 24
  %670 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %669) #6, !srcloc !57
  %671 = icmp ugt i64 %668, %670
  br i1 %671, label %674, label %672

672:                                              ; preds = %664
  %673 = getelementptr inbounds nuw i8, ptr %665, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %673, i64 1) #6, !srcloc !64
  br label %674

674:                                              ; preds = %672, %664
  %675 = getelementptr inbounds nuw i8, ptr %665, i64 16
  %676 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %675) #6, !srcloc !57
  %677 = icmp eq i64 %676, 0
  br i1 %677, label %678, label %684

678:                                              ; preds = %674
  %679 = sub i64 %666, %668
  %680 = icmp ugt i64 %679, 199999999
  br i1 %680, label %681, label %684

681:                                              ; preds = %678
  %682 = getelementptr inbounds nuw i8, ptr %665, i64 8
  %683 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %682) #6, !srcloc !57
  br label %684

684:                                              ; preds = %681, %678, %674, %661, %657
  %685 = phi i64 [ %642, %657 ], [ %668, %681 ], [ %668, %678 ], [ %668, %674 ], [ %642, %661 ]
  %686 = phi i1 [ true, %657 ], [ false, %681 ], [ false, %678 ], [ true, %674 ], [ false, %661 ]
  br i1 %686, label %804, label %687

687:                                              ; preds = %684, %651, %647
  %688 = phi i64 [ %685, %684 ], [ %642, %651 ], [ %642, %647 ]
  %689 = phi i64 [ %654, %684 ], [ %654, %651 ], [ %643, %647 ]
  br label %641, !llvm.loop !76

690:                                              ; preds = %641
  %691 = getelementptr inbounds nuw i8, ptr %639, i64 16
  %692 = load i64, ptr %691, align 8, !tbaa !77
  %693 = getelementptr inbounds nuw i8, ptr %639, i64 8
  %694 = load i64, ptr %693, align 8, !tbaa !79
  %695 = load ptr, ptr %8, align 8, !tbaa !20
  %696 = getelementptr inbounds nuw i8, ptr %695, i64 238888
  %697 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %696, i64 %5
  %698 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %697) #6, !srcloc !57
  %699 = icmp eq i64 %698, 0
  br i1 %699, label %700, label %798

700:                                              ; preds = %690
  %701 = icmp eq i64 %694, 0
  br i1 %701, label %804, label %702

702:                                              ; preds = %700
  %703 = load ptr, ptr %8, align 8, !tbaa !20
  %704 = getelementptr inbounds nuw i8, ptr %703, i64 238888
  %705 = and i64 %692, 4294967295
  %706 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %704, i64 %705
  %707 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %706) #6, !srcloc !57
  %708 = icmp eq i64 %707, 0
  br i1 %708, label %709, label %793

709:                                              ; preds = %702
  %710 = load i64, ptr %599, align 8, !tbaa !59
  br label %711

711:                                              ; preds = %790, %709
  %712 = phi i64 [ 0, %709 ], [ %791, %790 ]
  %713 = phi i64 [ 0, %709 ], [ %792, %790 ]
  %714 = phi i32 [ 24, %709 ], [ %727, %790 ]
  %715 = load ptr, ptr %8, align 8, !tbaa !20
  %716 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %715, i64 %705
  %717 = getelementptr inbounds nuw i8, ptr %716, i64 56
  %718 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %717) #6, !srcloc !60
  %719 = icmp ult i64 %718, %694
  br i1 %719, label %720, label %804

720:                                              ; preds = %711
  %721 = getelementptr inbounds nuw i8, ptr %716, i64 8
  %722 = load ptr, ptr %721, align 8, !tbaa !61
  %723 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %722) #6, !srcloc !60
  %724 = icmp ult i64 %723, %694
  br i1 %724, label %726, label %725

725:                                              ; preds = %720
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %717, i64 %723) #6, !srcloc !64
  br label %804

726:                                              ; preds = %720
  %727 = add i32 %714, 1
  %728 = and i32 %727, 31
  %729 = icmp eq i32 %728, 0
  br i1 %729, label %730, label %790

730:                                              ; preds = %726
  %731 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %732 = icmp eq i64 %713, 0
  br i1 %732, label %747, label %733

733:                                              ; preds = %730
  %734 = load ptr, ptr %8, align 8, !tbaa !20
  %735 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %734, i64 %705
  %736 = getelementptr inbounds nuw i8, ptr %735, i64 27944
  %737 = getelementptr inbounds nuw i8, ptr %735, i64 27952
  %738 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %737) #6, !srcloc !57
  %739 = add i64 %738, 2000
  %740 = icmp ugt i64 %731, %739
  br i1 %740, label %741, label %747

741:                                              ; preds = %733
  %742 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %737, i64 %738, i64 %731) #6, !srcloc !68
  %743 = icmp eq i64 %742, %738
  br i1 %743, label %744, label %747

744:                                              ; preds = %741
  %745 = tail call i64 @llvm.umax.i64(i64 %713, i64 %738)
  %746 = sub i64 %731, %745
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %736, i64 %746) #6, !srcloc !49
  br label %747

747:                                              ; preds = %744, %741, %733, %730
  %748 = phi i64 [ %731, %730 ], [ %713, %733 ], [ %713, %741 ], [ %713, %744 ]
  %749 = and i32 %727, 992
  %750 = icmp eq i32 %749, 0
  br i1 %750, label %751, label %790

751:                                              ; preds = %747
  %752 = sub i64 %731, %748
  %753 = load ptr, ptr %597, align 8, !tbaa !69
  %754 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %753) #6, !srcloc !33
  %755 = icmp eq i32 %754, 0
  br i1 %755, label %756, label %787

756:                                              ; preds = %751
  %757 = icmp ult i64 %752, 50000000
  br i1 %757, label %758, label %760

758:                                              ; preds = %756
  %759 = icmp ugt i64 %752, %710
  br label %787

760:                                              ; preds = %756
  %761 = load ptr, ptr %598, align 8, !tbaa !70
  %762 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %761) #6, !srcloc !57
  %763 = icmp eq i64 %712, 0
  %764 = select i1 %763, i64 %762, i64 %712
  %765 = getelementptr inbounds nuw i8, ptr %761, i64 24
  %766 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %765) #6, !srcloc !57
  %767 = icmp ugt i64 %764, %766
  br i1 %767, label %770, label %768

768:                                              ; preds = %760
  %769 = getelementptr inbounds nuw i8, ptr %761, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %769, i64 1) #6, !srcloc !64
  br label %770

770:                                              ; preds = %768, %760
  %771 = sub i64 %762, %764
  %772 = add i64 %771, 125000000
  %773 = tail call i64 @llvm.umin.i64(i64 %752, i64 %772)
  %774 = icmp ugt i64 %773, %710
  %775 = lshr i64 %752, 5
  %776 = icmp ugt i64 %775, %710
  %777 = or i1 %776, %774
  br i1 %777, label %787, label %778

778:                                              ; preds = %770
  %779 = getelementptr inbounds nuw i8, ptr %761, i64 16
  %780 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %779) #6, !srcloc !57
  %781 = icmp eq i64 %780, 0
  br i1 %781, label %782, label %787

782:                                              ; preds = %778
  %783 = icmp ugt i64 %771, 199999999
  br i1 %783, label %784, label %787

784:                                              ; preds = %782
  %785 = getelementptr inbounds nuw i8, ptr %761, i64 8
  %786 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %785) #6, !srcloc !57
  br label %787

787:                                              ; preds = %784, %782, %778, %770, %758, %751
  %788 = phi i64 [ %712, %758 ], [ %764, %770 ], [ %764, %784 ], [ %764, %782 ], [ %764, %778 ], [ %712, %751 ]
  %789 = phi i1 [ %759, %758 ], [ true, %770 ], [ false, %784 ], [ false, %782 ], [ true, %778 ], [ true, %751 ]
  br i1 %789, label %793, label %790

790:                                              ; preds = %787, %747, %726
  %791 = phi i64 [ %788, %787 ], [ %712, %747 ], [ %712, %726 ]
  %792 = phi i64 [ %748, %787 ], [ %748, %747 ], [ %713, %726 ]
  br label %711, !llvm.loop !80

793:                                              ; preds = %787, %702
  %794 = load ptr, ptr %8, align 8, !tbaa !20
  %795 = getelementptr inbounds nuw i8, ptr %794, i64 238888
  %796 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %795, i64 %705
  %797 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %796, i64 1) #6, !srcloc !81
  br label %798

798:                                              ; preds = %793, %690
  %799 = load ptr, ptr %8, align 8, !tbaa !20
  %800 = getelementptr inbounds nuw i8, ptr %799, i64 238888
  %801 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %800, i64 %5
  %802 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %801, i64 1) #6, !srcloc !81
  %803 = add nuw nsw i64 %640, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %639, i64 %803) #6, !srcloc !67
  br label %804

804:                                              ; preds = %684, %711, %798, %725, %700, %613
  %805 = phi i64 [ 0, %613 ], [ %628, %725 ], [ -1, %798 ], [ %628, %700 ], [ %628, %711 ], [ -1, %684 ]
  %806 = trunc i64 %805 to i32
  %807 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %806, i32 0, i32 31)
  %808 = zext i32 %807 to i64
  %809 = lshr i64 %805, 32
  %810 = trunc nuw i64 %809 to i32
  %811 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %810, i32 0, i32 31)
  %812 = zext i32 %811 to i64
  %813 = shl nuw i64 %812, 32
  %814 = or disjoint i64 %813, %808
  br label %815

815:                                              ; preds = %815, %804
  %816 = phi i64 [ %814, %804 ], [ %832, %815 ]
  %817 = phi i32 [ 0, %804 ], [ %831, %815 ]
  %818 = phi i64 [ 0, %804 ], [ %830, %815 ]
  %819 = and i64 %816, 15
  %820 = icmp ult i64 %816, 16
  %821 = select i1 %820, i64 0, i64 16
  %822 = or disjoint i64 %821, %819
  %823 = icmp samesign ugt i64 %822, %596
  %824 = zext i1 %823 to i32
  %825 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %824) #6, !srcloc !73
  %826 = and i32 %825, 15
  %827 = zext nneg i32 %826 to i64
  %828 = zext nneg i32 %817 to i64
  %829 = shl i64 %827, %828
  %830 = or i64 %829, %818
  %831 = add i32 %817, 4
  %832 = lshr i64 %816, 4
  %833 = icmp ugt i32 %825, 15
  br i1 %833, label %815, label %834, !llvm.loop !74

834:                                              ; preds = %815
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %835 = icmp eq i64 %830, -1
  br i1 %835, label %1222, label %836

836:                                              ; preds = %834
  %837 = load i32, ptr %80, align 4, !tbaa !18
  %838 = sub i32 %71, %837
  %839 = load i32, ptr %88, align 8, !tbaa !19
  %840 = icmp ult i32 %838, %839
  br i1 %840, label %841, label %843

841:                                              ; preds = %836
  %842 = load ptr, ptr %600, align 8, !tbaa !82
  br label %850

843:                                              ; preds = %836
  %844 = load ptr, ptr %8, align 8, !tbaa !20
  %845 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %844, i64 %5
  %846 = load ptr, ptr %845, align 8, !tbaa !83
  %847 = getelementptr inbounds nuw i8, ptr %845, i64 32
  %848 = load i64, ptr %847, align 8, !tbaa !84
  %849 = getelementptr inbounds nuw i8, ptr %846, i64 %848
  br label %850

850:                                              ; preds = %843, %841
  %851 = phi ptr [ %842, %841 ], [ %849, %843 ]
  %852 = and i64 %830, 31
  br i1 %840, label %856, label %853

853:                                              ; preds = %850
  %854 = load i32, ptr %601, align 4, !tbaa !75
  %855 = zext i32 %854 to i64
  br label %856

856:                                              ; preds = %853, %850
  %857 = phi i64 [ %855, %853 ], [ 1048576, %850 ]
  %858 = mul nuw nsw i64 %857, %852
  %859 = getelementptr inbounds nuw i8, ptr %851, i64 %858
  %860 = getelementptr inbounds nuw i8, ptr %70, i64 %611
  %861 = ptrtoint ptr %859 to i64
  %862 = ptrtoint ptr %860 to i64
  %863 = xor i64 %861, %862
  %864 = and i64 %863, 15
  %865 = icmp eq i64 %864, 0
  %866 = and i64 %863, 3
  %867 = icmp eq i64 %866, 0
  %868 = select i1 %867, i64 4, i64 1
  %869 = select i1 %865, i64 16, i64 %868
  %870 = icmp eq i64 %869, 1
  %871 = sub i64 0, %861
  %872 = add nsw i64 %869, -1
  %873 = and i64 %872, %871
  %874 = tail call i64 @llvm.umin.i64(i64 %615, i64 %873)
  %875 = select i1 %870, i64 %615, i64 %874
  %876 = sub nsw i64 %615, %875
  %877 = sub nsw i64 0, %869
  %878 = and i64 %876, %877
  %879 = getelementptr inbounds nuw i8, ptr %859, i64 %875
  %880 = getelementptr inbounds nuw i8, ptr %860, i64 %875
  br i1 %865, label %881, label %921

881:                                              ; preds = %856
  %882 = lshr i64 %878, 4
  %883 = icmp samesign ugt i64 %882, %596
  br i1 %883, label %884, label %940

884:                                              ; preds = %881, %918
  %885 = phi i64 [ %919, %918 ], [ %596, %881 ]
  %886 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %885
  %887 = load <4 x i32>, ptr %886, align 16, !tbaa !45
  %888 = add nuw nsw i64 %885, %604
  %889 = icmp samesign ult i64 %888, %882
  br i1 %889, label %890, label %893

890:                                              ; preds = %884
  %891 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %888
  %892 = load <4 x i32>, ptr %891, align 16, !tbaa !45
  br label %893

893:                                              ; preds = %890, %884
  %894 = phi <4 x i32> [ %892, %890 ], [ zeroinitializer, %884 ]
  %895 = add nuw nsw i64 %885, %603
  %896 = icmp samesign ult i64 %895, %882
  br i1 %896, label %897, label %900

897:                                              ; preds = %893
  %898 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %895
  %899 = load <4 x i32>, ptr %898, align 16, !tbaa !45
  br label %900

900:                                              ; preds = %897, %893
  %901 = phi <4 x i32> [ %899, %897 ], [ zeroinitializer, %893 ]
  %902 = add nuw nsw i64 %885, %608
  %903 = icmp samesign ult i64 %902, %882
  br i1 %903, label %904, label %907

904:                                              ; preds = %900
  %905 = getelementptr inbounds nuw <4 x i32>, ptr %880, i64 %902
  %906 = load <4 x i32>, ptr %905, align 16, !tbaa !45
  br label %907

907:                                              ; preds = %904, %900
  %908 = phi <4 x i32> [ %906, %904 ], [ zeroinitializer, %900 ]
  %909 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %885
  store <4 x i32> %887, ptr %909, align 16, !tbaa !45
  br i1 %889, label %910, label %912

910:                                              ; preds = %907
  %911 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %888
  store <4 x i32> %894, ptr %911, align 16, !tbaa !45
  br label %912

912:                                              ; preds = %910, %907
  br i1 %896, label %913, label %915

913:                                              ; preds = %912
  %914 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %895
  store <4 x i32> %901, ptr %914, align 16, !tbaa !45
  br label %915

915:                                              ; preds = %913, %912
  br i1 %903, label %916, label %918

916:                                              ; preds = %915
  %917 = getelementptr inbounds nuw <4 x i32>, ptr %879, i64 %902
  store <4 x i32> %908, ptr %917, align 16, !tbaa !45
  br label %918

918:                                              ; preds = %916, %915
  %919 = add nuw nsw i64 %885, %606
  %920 = icmp samesign ult i64 %919, %882
  br i1 %920, label %884, label %940, !llvm.loop !46

921:                                              ; preds = %856
  %922 = lshr i64 %878, 2
  %923 = icmp samesign ugt i64 %922, %596
  br i1 %923, label %924, label %940

924:                                              ; preds = %921, %934
  %925 = phi i64 [ %938, %934 ], [ %596, %921 ]
  %926 = getelementptr inbounds nuw i32, ptr %880, i64 %925
  %927 = load i32, ptr %926, align 4, !tbaa !3
  %928 = add nuw nsw i64 %925, %604
  %929 = icmp samesign ult i64 %928, %922
  br i1 %929, label %930, label %934

930:                                              ; preds = %924
  %931 = getelementptr inbounds nuw i32, ptr %880, i64 %928
  %932 = getelementptr inbounds nuw i32, ptr %879, i64 %925
  %933 = load i32, ptr %931, align 4, !tbaa !3
  store i32 %927, ptr %932, align 4, !tbaa !3
  br label %934

934:                                              ; preds = %930, %924
  %935 = phi i64 [ %928, %930 ], [ %925, %924 ]
  %936 = phi i32 [ %933, %930 ], [ %927, %924 ]
  %937 = getelementptr inbounds nuw i32, ptr %879, i64 %935
  store i32 %936, ptr %937, align 4, !tbaa !3
  %938 = add nuw nsw i64 %925, %603
  %939 = icmp samesign ult i64 %938, %922
  br i1 %939, label %924, label %940, !llvm.loop !47

940:                                              ; preds = %934, %918, %921, %881
  %941 = sub nsw i64 %615, %878
  %942 = icmp ugt i64 %941, %596
  br i1 %942, label %943, label %953

943:                                              ; preds = %940, %943
  %944 = phi i64 [ %951, %943 ], [ %596, %940 ]
  %945 = icmp ult i64 %944, %875
  %946 = select i1 %945, i64 0, i64 %878
  %947 = add i64 %946, %944
  %948 = getelementptr inbounds nuw i8, ptr %860, i64 %947
  %949 = load i8, ptr %948, align 1, !tbaa !45
  %950 = getelementptr inbounds nuw i8, ptr %859, i64 %947
  store i8 %949, ptr %950, align 1, !tbaa !45
  %951 = add i64 %944, %604
  %952 = icmp ult i64 %951, %941
  br i1 %952, label %943, label %953, !llvm.loop !48

953:                                              ; preds = %943, %940
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %1188, label %954

954:                                              ; preds = %953
  %955 = icmp eq i64 %615, 0
  br i1 %955, label %1172, label %956

956:                                              ; preds = %954
  %957 = ptrtoint ptr %616 to i64
  %958 = add i64 %610, %4
  %959 = tail call i64 @llvm.umin.i64(i64 %595, i64 %958)
  br label %960

960:                                              ; preds = %1162, %956
  %961 = phi i64 [ %959, %956 ], [ %1171, %1162 ]
  %962 = phi i64 [ 0, %956 ], [ %1169, %1162 ]
  %963 = tail call i64 @llvm.umin.i64(i64 %961, i64 134216704)
  %964 = trunc nuw nsw i64 %963 to i32
  %965 = add nuw nsw i32 %964, 4194271
  %966 = udiv i32 %965, 4194272
  %967 = tail call i32 @llvm.umax.i32(i32 %966, i32 1)
  %968 = sub nuw nsw i64 %615, %962
  %969 = tail call i64 @llvm.umin.i64(i64 %968, i64 134216704)
  %970 = trunc nuw nsw i64 %969 to i32
  %971 = add nuw nsw i32 %970, 4194271
  %972 = udiv i32 %971, 4194272
  %973 = load ptr, ptr %8, align 8, !tbaa !20
  %974 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %973, i64 %5
  %975 = load ptr, ptr %974, align 8, !tbaa !39
  %976 = getelementptr inbounds nuw i8, ptr %974, i64 24
  %977 = load ptr, ptr %976, align 8, !tbaa !55
  %978 = getelementptr inbounds nuw i8, ptr %974, i64 32
  %979 = load i64, ptr %978, align 8, !tbaa !21
  %980 = getelementptr inbounds nuw i8, ptr %974, i64 40
  %981 = getelementptr inbounds nuw i8, ptr %974, i64 56
  %982 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %981) #6, !srcloc !57
  %983 = getelementptr inbounds nuw i8, ptr %974, i64 48
  %984 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %983) #6, !srcloc !57
  %985 = load ptr, ptr %8, align 8, !tbaa !20
  %986 = getelementptr inbounds nuw i8, ptr %985, i64 238888
  %987 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %986, i64 %5
  %988 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %987) #6, !srcloc !57
  %989 = icmp eq i64 %988, 0
  %990 = zext nneg i32 %972 to i64
  %991 = shl nuw nsw i64 %990, 5
  %992 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %980, i64 %991) #6, !srcloc !58
  %993 = shl nuw nsw i32 %972, 5
  %994 = zext nneg i32 %993 to i64
  %995 = add i64 %992, %994
  %996 = select i1 %989, i32 0, i32 4
  %997 = load i64, ptr %599, align 8, !tbaa !59
  %998 = sub i64 %995, %982
  %999 = icmp ult i64 %998, %979
  %1000 = sub i64 %995, %979
  %1001 = add i64 %1000, 32
  %1002 = add i64 %979, -1
  %1003 = icmp eq i64 %984, %992
  br label %1004

1004:                                             ; preds = %1148, %960
  %1005 = phi i32 [ %996, %960 ], [ %1149, %1148 ]
  %1006 = phi i64 [ 0, %960 ], [ %1150, %1148 ]
  %1007 = phi i64 [ 0, %960 ], [ %1151, %1148 ]
  %1008 = phi i32 [ 24, %960 ], [ %1075, %1148 ]
  %1009 = icmp slt i32 %1005, 2
  br i1 %1009, label %1010, label %1063

1010:                                             ; preds = %1004
  br i1 %999, label %1011, label %1012

1011:                                             ; preds = %1023, %1012, %1010
  br label %1030

1012:                                             ; preds = %1010
  %1013 = load ptr, ptr %8, align 8, !tbaa !20
  %1014 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1013, i64 %5
  %1015 = getelementptr inbounds nuw i8, ptr %1014, i64 56
  %1016 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1015) #6, !srcloc !60
  %1017 = icmp ult i64 %1016, %1001
  br i1 %1017, label %1018, label %1011

1018:                                             ; preds = %1012
  %1019 = getelementptr inbounds nuw i8, ptr %1014, i64 8
  %1020 = load ptr, ptr %1019, align 8, !tbaa !61
  %1021 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1020) #6, !srcloc !60
  %1022 = icmp ult i64 %1021, %1001
  br i1 %1022, label %1024, label %1023

1023:                                             ; preds = %1018
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1015, i64 %1021) #6, !srcloc !64
  br label %1011

1024:                                             ; preds = %1018
  %1025 = icmp eq i32 %1005, 0
  br i1 %1025, label %1026, label %1063

1026:                                             ; preds = %1024
  %1027 = load ptr, ptr %8, align 8, !tbaa !20
  %1028 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1027, i64 %5
  %1029 = getelementptr inbounds nuw i8, ptr %1028, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1029, i64 1) #6, !srcloc !49
  br label %1063

1030:                                             ; preds = %1011, %1030
  %1031 = phi i32 [ %1061, %1030 ], [ 0, %1011 ]
  %1032 = shl i32 %1031, 5
  %1033 = zext i32 %1032 to i64
  %1034 = add i64 %992, %1033
  %1035 = and i64 %1034, %1002
  %1036 = zext nneg i32 %1031 to i64
  %1037 = mul nuw nsw i64 %1036, 4194272
  %1038 = add nuw nsw i64 %1037, %962
  %1039 = sub nsw i64 %615, %1038
  %1040 = tail call i64 @llvm.umin.i64(i64 %1039, i64 4194272)
  %1041 = trunc nuw nsw i64 %1040 to i32
  %1042 = add i64 %1038, %957
  %1043 = add i64 %1038, %861
  %1044 = add nsw i32 %1041, -1
  %1045 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %1044, i64 1
  %1046 = trunc i64 %1043 to i32
  %1047 = insertelement <4 x i32> %1045, i32 %1046, i64 3
  %1048 = lshr i64 %1043, 32
  %1049 = trunc nuw i64 %1048 to i32
  %1050 = trunc i64 %1042 to i32
  %1051 = lshr i64 %1042, 32
  %1052 = trunc nuw i64 %1051 to i32
  %1053 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %1049, i64 0
  %1054 = insertelement <4 x i32> %1053, i32 %1050, i64 1
  %1055 = insertelement <4 x i32> %1054, i32 %1052, i64 2
  %1056 = icmp samesign ult i32 %1031, %972
  %1057 = select i1 %1056, <4 x i32> %1047, <4 x i32> zeroinitializer
  %1058 = select i1 %1056, <4 x i32> %1055, <4 x i32> zeroinitializer
  %1059 = getelementptr inbounds nuw i8, ptr %975, i64 %1035
  store <4 x i32> %1057, ptr %1059, align 16, !tbaa !45
  %1060 = getelementptr inbounds nuw i8, ptr %1059, i64 16
  store <4 x i32> %1058, ptr %1060, align 16, !tbaa !45
  %1061 = add nuw nsw i32 %1031, 1
  %1062 = icmp eq i32 %1061, %967
  br i1 %1062, label %1063, label %1030, !llvm.loop !65

1063:                                             ; preds = %1030, %1026, %1024, %1004
  %1064 = phi i32 [ %1005, %1004 ], [ 1, %1024 ], [ 1, %1026 ], [ 2, %1030 ]
  %1065 = icmp eq i32 %1064, 2
  br i1 %1065, label %1066, label %1071

1066:                                             ; preds = %1063
  br i1 %1003, label %1070, label %1067

1067:                                             ; preds = %1066
  %1068 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %983) #6, !srcloc !57
  %1069 = icmp eq i64 %1068, %992
  br i1 %1069, label %1070, label %1071

1070:                                             ; preds = %1067, %1066
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %977, i64 %995) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %983, i64 %995) #6, !srcloc !67
  br label %1071

1071:                                             ; preds = %1070, %1067, %1063
  %1072 = phi i32 [ 3, %1070 ], [ %1064, %1063 ], [ 2, %1067 ]
  %1073 = icmp samesign ugt i32 %1072, 2
  br i1 %1073, label %1152, label %1074

1074:                                             ; preds = %1071
  %1075 = add i32 %1008, 1
  %1076 = and i32 %1075, 31
  %1077 = icmp eq i32 %1076, 0
  br i1 %1077, label %1078, label %1148

1078:                                             ; preds = %1074
  %1079 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1080 = icmp eq i64 %1007, 0
  br i1 %1080, label %1104, label %1081

1081:                                             ; preds = %1078
  %1082 = icmp eq i32 %1072, 1
  br i1 %1082, label %1083, label %1097

1083:                                             ; preds = %1081
  %1084 = load ptr, ptr %8, align 8, !tbaa !20
  %1085 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1084, i64 %5
  %1086 = getelementptr inbounds nuw i8, ptr %1085, i64 27944
  %1087 = getelementptr inbounds nuw i8, ptr %1085, i64 27952
  %1088 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1087) #6, !srcloc !57
  %1089 = add i64 %1088, 2000
  %1090 = icmp ugt i64 %1079, %1089
  br i1 %1090, label %1091, label %1097

1091:                                             ; preds = %1083
  %1092 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1087, i64 %1088, i64 %1079) #6, !srcloc !68
  %1093 = icmp eq i64 %1092, %1088
  br i1 %1093, label %1094, label %1097

1094:                                             ; preds = %1091
  %1095 = tail call i64 @llvm.umax.i64(i64 %1007, i64 %1088)
  %1096 = sub i64 %1079, %1095
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1086, i64 %1096) #6, !srcloc !49
  br label %1097

1097:                                             ; preds = %1094, %1091, %1083, %1081
  %1098 = load ptr, ptr %8, align 8, !tbaa !20
  %1099 = getelementptr inbounds nuw i8, ptr %1098, i64 238888
  %1100 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1099, i64 %5
  %1101 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1100) #6, !srcloc !57
  %1102 = icmp eq i64 %1101, 0
  %1103 = select i1 %1102, i32 %1072, i32 4
  br label %1104

1104:                                             ; preds = %1097, %1078
  %1105 = phi i32 [ %1072, %1078 ], [ %1103, %1097 ]
  %1106 = phi i64 [ %1079, %1078 ], [ %1007, %1097 ]
  %1107 = and i32 %1075, 992
  %1108 = icmp eq i32 %1107, 0
  br i1 %1108, label %1109, label %1148

1109:                                             ; preds = %1104
  %1110 = sub i64 %1079, %1106
  %1111 = load ptr, ptr %597, align 8, !tbaa !69
  %1112 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1111) #6, !srcloc !33
  %1113 = icmp eq i32 %1112, 0
  br i1 %1113, label %1114, label %1145

1114:                                             ; preds = %1109
  %1115 = icmp ult i64 %1110, 50000000
  br i1 %1115, label %1116, label %1118

1116:                                             ; preds = %1114
  %1117 = icmp ugt i64 %1110, %997
  br label %1145

1118:                                             ; preds = %1114
  %1119 = load ptr, ptr %598, align 8, !tbaa !70
  %1120 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1119) #6, !srcloc !57
  %1121 = icmp eq i64 %1006, 0
  %1122 = select i1 %1121, i64 %1120, i64 %1006
  %1123 = getelementptr inbounds nuw i8, ptr %1119, i64 24
  %1124 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1123) #6, !srcloc !57
  %1125 = icmp ugt i64 %1122, %1124
  br i1 %1125, label %1128, label %1126

1126:                                             ; preds = %1118
  %1127 = getelementptr inbounds nuw i8, ptr %1119, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1127, i64 1) #6, !srcloc !64
  br label %1128

1128:                                             ; preds = %1126, %1118
  %1129 = sub i64 %1120, %1122
  %1130 = add i64 %1129, 125000000
  %1131 = tail call i64 @llvm.umin.i64(i64 %1110, i64 %1130)
  %1132 = icmp ugt i64 %1131, %997
  %1133 = lshr i64 %1110, 5
  %1134 = icmp ugt i64 %1133, %997
  %1135 = or i1 %1134, %1132
  br i1 %1135, label %1145, label %1136

1136:                                             ; preds = %1128
  %1137 = getelementptr inbounds nuw i8, ptr %1119, i64 16
  %1138 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1137) #6, !srcloc !57
  %1139 = icmp eq i64 %1138, 0
  br i1 %1139, label %1140, label %1145

1140:                                             ; preds = %1136
  %1141 = icmp ugt i64 %1129, 199999999
  br i1 %1141, label %1142, label %1145

1142:                                             ; preds = %1140
  %1143 = getelementptr inbounds nuw i8, ptr %1119, i64 8
  %1144 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1143) #6, !srcloc !57
  br label %1145

1145:                                             ; preds = %1142, %1140, %1136, %1128, %1116, %1109
  %1146 = phi i64 [ %1006, %1116 ], [ %1122, %1128 ], [ %1122, %1142 ], [ %1122, %1140 ], [ %1122, %1136 ], [ %1006, %1109 ]
  %1147 = phi i1 [ %1117, %1116 ], [ true, %1128 ], [ false, %1142 ], [ false, %1140 ], [ true, %1136 ], [ true, %1109 ]
  br i1 %1147, label %1152, label %1148

1148:                                             ; preds = %1145, %1104, %1074
  %1149 = phi i32 [ %1105, %1145 ], [ %1105, %1104 ], [ %1072, %1074 ]
  %1150 = phi i64 [ %1146, %1145 ], [ %1006, %1104 ], [ %1006, %1074 ]
  %1151 = phi i64 [ %1106, %1145 ], [ %1106, %1104 ], [ %1007, %1074 ]
  br label %1004, !llvm.loop !71

1152:                                             ; preds = %1145, %1071
  %1153 = phi i32 [ %1072, %1071 ], [ %1105, %1145 ]
  %1154 = icmp eq i32 %1153, 3
  br i1 %1154, label %1159, label %1155

1155:                                             ; preds = %1152
  %1156 = load ptr, ptr %8, align 8, !tbaa !20
  %1157 = getelementptr inbounds nuw i8, ptr %1156, i64 238888
  %1158 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1157, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1158, i64 %994) #6, !srcloc !49
  br label %1159

1159:                                             ; preds = %1155, %1152
  %1160 = phi i64 [ 0, %1155 ], [ %995, %1152 ]
  %1161 = icmp eq i64 %1160, 0
  br i1 %1161, label %1172, label %1162

1162:                                             ; preds = %1159
  %1163 = load ptr, ptr %8, align 8, !tbaa !20
  %1164 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1163, i64 %5
  %1165 = getelementptr inbounds nuw i8, ptr %1164, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1165, i64 %990) #6, !srcloc !49
  %1166 = load ptr, ptr %8, align 8, !tbaa !20
  %1167 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1166, i64 %5
  %1168 = getelementptr inbounds nuw i8, ptr %1167, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1168, i64 %969) #6, !srcloc !49
  %1169 = add nuw nsw i64 %962, 134216704
  %1170 = icmp samesign ult i64 %1169, %615
  %1171 = add nsw i64 %961, -134216704
  br i1 %1170, label %960, label %1172, !llvm.loop !72

1172:                                             ; preds = %1162, %1159, %954
  %1173 = phi i64 [ 0, %954 ], [ %1160, %1159 ], [ %1160, %1162 ]
  %1174 = load i32, ptr %80, align 4, !tbaa !18
  %1175 = sub i32 %71, %1174
  %1176 = load i32, ptr %88, align 8, !tbaa !19
  %1177 = icmp ult i32 %1175, %1176
  %1178 = load ptr, ptr %8, align 8, !tbaa !20
  %1179 = getelementptr inbounds nuw i8, ptr %1178, i64 25088
  %1180 = getelementptr inbounds nuw i8, ptr %1178, i64 38168
  %1181 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1180, i64 %5
  %1182 = select i1 %1177, ptr %1179, ptr %1181
  %1183 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1182, i64 %852
  %1184 = getelementptr inbounds nuw i8, ptr %1183, i64 8
  store i64 %1173, ptr %1184, align 8, !tbaa !79
  %1185 = getelementptr inbounds nuw i8, ptr %1183, i64 16
  store i64 %5, ptr %1185, align 8, !tbaa !77
  %1186 = lshr i64 %830, 5
  %1187 = add nuw nsw i64 %1186, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1183, i64 %1187) #6, !srcloc !67
  br label %1188

1188:                                             ; preds = %1172, %953
  %1189 = phi i64 [ %1173, %1172 ], [ 0, %953 ]
  %1190 = trunc i64 %1189 to i32
  %1191 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1190, i32 0, i32 31)
  %1192 = zext i32 %1191 to i64
  %1193 = lshr i64 %1189, 32
  %1194 = trunc nuw i64 %1193 to i32
  %1195 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1194, i32 0, i32 31)
  %1196 = zext i32 %1195 to i64
  %1197 = shl nuw i64 %1196, 32
  %1198 = or disjoint i64 %1197, %1192
  br label %1199

1199:                                             ; preds = %1199, %1188
  %1200 = phi i64 [ %1198, %1188 ], [ %1216, %1199 ]
  %1201 = phi i32 [ 0, %1188 ], [ %1215, %1199 ]
  %1202 = phi i64 [ 0, %1188 ], [ %1214, %1199 ]
  %1203 = and i64 %1200, 15
  %1204 = icmp ult i64 %1200, 16
  %1205 = select i1 %1204, i64 0, i64 16
  %1206 = or disjoint i64 %1205, %1203
  %1207 = icmp samesign ugt i64 %1206, %596
  %1208 = zext i1 %1207 to i32
  %1209 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1208) #6, !srcloc !73
  %1210 = and i32 %1209, 15
  %1211 = zext nneg i32 %1210 to i64
  %1212 = zext nneg i32 %1201 to i64
  %1213 = shl i64 %1211, %1212
  %1214 = or i64 %1213, %1202
  %1215 = add i32 %1201, 4
  %1216 = lshr i64 %1200, 4
  %1217 = icmp ugt i32 %1209, 15
  br i1 %1217, label %1199, label %1218, !llvm.loop !74

1218:                                             ; preds = %1199
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1219 = icmp eq i64 %1214, 0
  %1220 = add i64 %611, %595
  %1221 = sub i64 %610, %595
  br i1 %1219, label %1222, label %609, !llvm.loop !85

1222:                                             ; preds = %834, %609, %1218
  %1223 = or i1 %10, %612
  br i1 %1223, label %1256, label %1224

1224:                                             ; preds = %1222
  %1225 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %1226 = load ptr, ptr %1225, align 8, !tbaa !22
  %1227 = getelementptr inbounds nuw i8, ptr %1226, i64 4
  %1228 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1227) #6, !srcloc !23
  %1229 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %1230 = load ptr, ptr %1229, align 8, !tbaa !24
  %1231 = add i32 %1228, 1
  %1232 = cmpxchg ptr %1230, i32 %1228, i32 %1231 seq_cst seq_cst, align 4
  %1233 = extractvalue { i32, i1 } %1232, 1
  br i1 %1233, label %1234, label %1239

1234:                                             ; preds = %1224
  %1235 = getelementptr inbounds nuw i8, ptr %1226, i64 12
  store i32 2, ptr %1235, align 4, !tbaa !25
  %1236 = getelementptr inbounds nuw i8, ptr %1226, i64 16
  store i32 %71, ptr %1236, align 8, !tbaa !40
  %1237 = getelementptr inbounds nuw i8, ptr %1226, i64 20
  store i32 0, ptr %1237, align 4, !tbaa !41
  %1238 = getelementptr inbounds nuw i8, ptr %1226, i64 24
  store i64 0, ptr %1238, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1226, i32 %1231) #6, !srcloc !29
  br label %1241

1239:                                             ; preds = %1224
  %1240 = getelementptr inbounds nuw i8, ptr %1226, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1240, i32 1) #6, !srcloc !30
  br label %1241

1241:                                             ; preds = %1239, %1234
  %1242 = getelementptr inbounds nuw i8, ptr %1226, i64 48
  %1243 = load i32, ptr %1242, align 8, !tbaa !31
  %1244 = icmp eq i32 %1243, 0
  br i1 %1244, label %1256, label %1245

1245:                                             ; preds = %1241
  %1246 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1247 = getelementptr inbounds nuw i8, ptr %1226, i64 52
  br label %1248

1248:                                             ; preds = %1251, %1245
  %1249 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1247) #6, !srcloc !33
  %1250 = icmp eq i32 %1249, 0
  br i1 %1250, label %1251, label %1255

1251:                                             ; preds = %1248
  %1252 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1253 = sub i64 %1252, %1246
  %1254 = icmp ult i64 %1253, 5000000000
  br i1 %1254, label %1248, label %1255, !llvm.loop !34

1255:                                             ; preds = %1251, %1248
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1256

1256:                                             ; preds = %1222, %1241, %1255, %232, %587
  %1257 = phi i1 [ %588, %587 ], [ true, %232 ], [ false, %1255 ], [ false, %1241 ], [ %612, %1222 ]
  %1258 = zext i1 %1257 to i64
  br label %1259

1259:                                             ; preds = %15, %64, %31, %50, %1256, %65
  %1260 = phi i64 [ 0, %65 ], [ 1, %15 ], [ %1258, %1256 ], [ 0, %50 ], [ 0, %31 ], [ 0, %64 ]
  ret i64 %1260
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_get(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5) local_unnamed_addr #1 {
  %7 = inttoptr i64 %1 to ptr addrspace(1)
  %8 = addrspacecast ptr addrspace(1) %7 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %10 = icmp ne i32 %9, 0
  %11 = getelementptr inbounds nuw i8, ptr %8, i64 84
  %12 = load i32, ptr %11, align 4, !tbaa !17
  %13 = zext i32 %12 to i64
  %14 = icmp ult i64 %5, %13
  br i1 %14, label %15, label %31

15:                                               ; preds = %6
  %16 = icmp eq i64 %4, 0
  br i1 %16, label %1655, label %17

17:                                               ; preds = %15
  %18 = load ptr, ptr %8, align 8, !tbaa !20
  %19 = getelementptr inbounds nuw i8, ptr %18, i64 236824
  %20 = load i64, ptr %19, align 8, !tbaa !21
  %21 = getelementptr inbounds nuw i8, ptr %18, i64 236832
  %22 = load i64, ptr %21, align 8, !tbaa !21
  %23 = sub i64 %3, %20
  %24 = icmp ugt i64 %23, 4095
  %25 = icmp ule i64 %23, %22
  %26 = select i1 %24, i1 %25, i1 false
  %27 = sub nuw i64 %22, %23
  %28 = icmp ule i64 %4, %27
  %29 = select i1 %26, i1 %28, i1 false
  %30 = or i1 %10, %29
  br i1 %30, label %65, label %32

31:                                               ; preds = %6
  br i1 %10, label %1655, label %32

32:                                               ; preds = %31, %17
  %33 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %34 = load ptr, ptr %33, align 8, !tbaa !22
  %35 = getelementptr inbounds nuw i8, ptr %34, i64 4
  %36 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %35) #6, !srcloc !23
  %37 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %38 = load ptr, ptr %37, align 8, !tbaa !24
  %39 = add i32 %36, 1
  %40 = cmpxchg ptr %38, i32 %36, i32 %39 seq_cst seq_cst, align 4
  %41 = extractvalue { i32, i1 } %40, 1
  br i1 %41, label %42, label %48

42:                                               ; preds = %32
  %43 = select i1 %14, i32 65, i32 64
  %44 = getelementptr inbounds nuw i8, ptr %34, i64 12
  store i32 %43, ptr %44, align 4, !tbaa !25
  %45 = select i1 %14, i64 %3, i64 %5
  %46 = getelementptr inbounds nuw i8, ptr %34, i64 24
  store i64 %45, ptr %46, align 8, !tbaa !27
  %47 = getelementptr inbounds nuw i8, ptr %34, i64 32
  store i64 %4, ptr %47, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %34, i32 %39) #6, !srcloc !29
  br label %50

48:                                               ; preds = %32
  %49 = getelementptr inbounds nuw i8, ptr %34, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %49, i32 1) #6, !srcloc !30
  br label %50

50:                                               ; preds = %48, %42
  %51 = getelementptr inbounds nuw i8, ptr %34, i64 48
  %52 = load i32, ptr %51, align 8, !tbaa !31
  %53 = icmp eq i32 %52, 0
  br i1 %53, label %1655, label %54

54:                                               ; preds = %50
  %55 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %56 = getelementptr inbounds nuw i8, ptr %34, i64 52
  br label %57

57:                                               ; preds = %60, %54
  %58 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %56) #6, !srcloc !33
  %59 = icmp eq i32 %58, 0
  br i1 %59, label %60, label %64

60:                                               ; preds = %57
  %61 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %62 = sub i64 %61, %55
  %63 = icmp ult i64 %62, 5000000000
  br i1 %63, label %57, label %64, !llvm.loop !34

64:                                               ; preds = %57, %60
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1655

65:                                               ; preds = %17
  br i1 %29, label %66, label %1655

66:                                               ; preds = %65
  %67 = inttoptr i64 %2 to ptr addrspace(1)
  %68 = addrspacecast ptr addrspace(1) %67 to ptr
  %69 = inttoptr i64 %3 to ptr addrspace(1)
  %70 = addrspacecast ptr addrspace(1) %69 to ptr
  %71 = trunc nuw i64 %5 to i32
  %72 = getelementptr inbounds nuw i8, ptr %8, i64 24
  %73 = load ptr, ptr %72, align 8, !tbaa !38
  %74 = load i32, ptr %73, align 4, !tbaa !3
  %75 = icmp eq i32 %74, 0
  %76 = ptrtoint ptr %70 to i64
  %77 = getelementptr inbounds nuw i8, ptr %8, i64 104
  %78 = getelementptr inbounds nuw i8, ptr %8, i64 80
  %79 = load i32, ptr %78, align 8, !tbaa !7
  %80 = getelementptr inbounds nuw i8, ptr %8, i64 92
  %81 = load i32, ptr %80, align 4, !tbaa !18
  %82 = sub i32 %79, %81
  %83 = zext i32 %82 to i64
  %84 = getelementptr inbounds nuw ptr, ptr %77, i64 %83
  %85 = load ptr, ptr %84, align 8, !tbaa !39
  %86 = ptrtoint ptr %85 to i64
  %87 = sub i32 %71, %81
  %88 = getelementptr inbounds nuw i8, ptr %8, i64 96
  %89 = load i32, ptr %88, align 8, !tbaa !19
  %90 = icmp uge i32 %87, %89
  br i1 %90, label %95, label %91

91:                                               ; preds = %66
  %92 = zext i32 %87 to i64
  %93 = getelementptr inbounds nuw ptr, ptr %77, i64 %92
  %94 = load ptr, ptr %93, align 8, !tbaa !39
  br label %95

95:                                               ; preds = %66, %91
  %96 = phi ptr [ %94, %91 ], [ inttoptr (i64 4611686018427387904 to ptr), %66 ]
  %97 = sub i64 %76, %86
  %98 = getelementptr inbounds nuw i8, ptr %96, i64 %97
  %99 = or i1 %75, %90
  %100 = select i1 %99, ptr %98, ptr %70
  br i1 %90, label %114, label %101

101:                                              ; preds = %95
  %102 = getelementptr inbounds nuw i8, ptr %8, i64 48
  %103 = load i64, ptr %102, align 8, !tbaa !43
  %104 = icmp ult i64 %4, %103
  br i1 %104, label %475, label %105

105:                                              ; preds = %101
  %106 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %107 = zext nneg i32 %87 to i64
  %108 = shl nuw i64 1, %107
  %109 = load i64, ptr %106, align 8, !tbaa !44
  %110 = and i64 %109, %108
  %111 = icmp eq i64 %110, 0
  br i1 %111, label %475, label %112

112:                                              ; preds = %105
  %113 = ptrtoint ptr %68 to i64
  br label %121

114:                                              ; preds = %95
  %115 = ptrtoint ptr %68 to i64
  %116 = sub i64 %115, %20
  %117 = icmp uge i64 %116, %22
  %118 = sub nuw i64 %22, %116
  %119 = icmp ugt i64 %4, %118
  %120 = select i1 %117, i1 true, i1 %119
  br i1 %120, label %121, label %177

121:                                              ; preds = %112, %114
  %122 = phi i64 [ %113, %112 ], [ %115, %114 ]
  %123 = getelementptr inbounds nuw i8, ptr %18, i64 24576
  %124 = getelementptr inbounds nuw i8, ptr %18, i64 27912
  br label %125

125:                                              ; preds = %173, %121
  %126 = phi i32 [ 0, %121 ], [ %174, %173 ]
  %127 = zext i32 %126 to i64
  %128 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %127
  %129 = load i64, ptr %128, align 8, !tbaa !21
  %130 = getelementptr inbounds nuw i8, ptr %128, i64 8
  %131 = load i64, ptr %130, align 8, !tbaa !21
  %132 = sub i64 %122, %129
  %133 = icmp ult i64 %132, %131
  %134 = sub i64 %131, %132
  %135 = icmp ule i64 %4, %134
  %136 = and i1 %133, %135
  %137 = or disjoint i32 %126, 1
  %138 = zext i32 %137 to i64
  %139 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %138
  %140 = load i64, ptr %139, align 8, !tbaa !21
  %141 = getelementptr inbounds nuw i8, ptr %139, i64 8
  %142 = load i64, ptr %141, align 8, !tbaa !21
  %143 = sub i64 %122, %140
  %144 = icmp ult i64 %143, %142
  %145 = sub i64 %142, %143
  %146 = icmp ule i64 %4, %145
  %147 = and i1 %144, %146
  %148 = or i1 %136, %147
  %149 = or disjoint i32 %126, 2
  %150 = zext i32 %149 to i64
  %151 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %150
  %152 = load i64, ptr %151, align 8, !tbaa !21
  %153 = getelementptr inbounds nuw i8, ptr %151, i64 8
  %154 = load i64, ptr %153, align 8, !tbaa !21
  %155 = sub i64 %122, %152
  %156 = icmp ult i64 %155, %154
  %157 = sub i64 %154, %155
  %158 = icmp ule i64 %4, %157
  %159 = and i1 %156, %158
  %160 = or i1 %148, %159
  %161 = or disjoint i32 %126, 3
  %162 = zext i32 %161 to i64
  %163 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %162
  %164 = load i64, ptr %163, align 8, !tbaa !21
  %165 = getelementptr inbounds nuw i8, ptr %163, i64 8
  %166 = load i64, ptr %165, align 8, !tbaa !21
  %167 = sub i64 %122, %164
  %168 = icmp ult i64 %167, %166
  %169 = sub i64 %166, %167
  %170 = icmp ule i64 %4, %169
  %171 = and i1 %168, %170
  %172 = or i1 %160, %171
  br i1 %172, label %177, label %173

173:                                              ; preds = %125
  %174 = add i32 %126, 4
  %175 = load i32, ptr %124, align 8, !tbaa !50
  %176 = icmp ult i32 %174, %175
  br i1 %176, label %125, label %475, !llvm.loop !54

177:                                              ; preds = %125, %114
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %445, label %178

178:                                              ; preds = %177
  %179 = load i32, ptr %80, align 4, !tbaa !18
  %180 = sub i32 %71, %179
  %181 = load i32, ptr %88, align 8, !tbaa !19
  %182 = icmp ult i32 %180, %181
  br i1 %182, label %191, label %183

183:                                              ; preds = %178
  %184 = load ptr, ptr %8, align 8, !tbaa !20
  %185 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %184, i64 %5
  %186 = getelementptr inbounds nuw i8, ptr %185, i64 8
  %187 = load ptr, ptr %186, align 8, !tbaa !61
  %188 = getelementptr inbounds nuw i8, ptr %187, i64 8
  %189 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %188) #6, !srcloc !60
  %190 = icmp eq i64 %189, 0
  br i1 %190, label %191, label %409

191:                                              ; preds = %178, %183
  %192 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %193 = ptrtoint ptr %68 to i64
  %194 = ptrtoint ptr %100 to i64
  %195 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %196 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %197

197:                                              ; preds = %399, %191
  %198 = phi i64 [ %4, %191 ], [ %408, %399 ]
  %199 = phi i64 [ 0, %191 ], [ %406, %399 ]
  %200 = tail call i64 @llvm.umin.i64(i64 %198, i64 134216704)
  %201 = trunc nuw nsw i64 %200 to i32
  %202 = add nuw nsw i32 %201, 4194271
  %203 = udiv i32 %202, 4194272
  %204 = tail call i32 @llvm.umax.i32(i32 %203, i32 1)
  %205 = sub nuw i64 %4, %199
  %206 = tail call i64 @llvm.umin.i64(i64 %205, i64 134216704)
  %207 = trunc nuw nsw i64 %206 to i32
  %208 = add nuw nsw i32 %207, 4194271
  %209 = udiv i32 %208, 4194272
  %210 = load ptr, ptr %8, align 8, !tbaa !20
  %211 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %210, i64 %5
  %212 = load ptr, ptr %211, align 8, !tbaa !39
  %213 = getelementptr inbounds nuw i8, ptr %211, i64 24
  %214 = load ptr, ptr %213, align 8, !tbaa !55
  %215 = getelementptr inbounds nuw i8, ptr %211, i64 32
  %216 = load i64, ptr %215, align 8, !tbaa !21
  %217 = getelementptr inbounds nuw i8, ptr %211, i64 40
  %218 = getelementptr inbounds nuw i8, ptr %211, i64 56
  %219 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %218) #6, !srcloc !57
  %220 = getelementptr inbounds nuw i8, ptr %211, i64 48
  %221 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %220) #6, !srcloc !57
  %222 = load ptr, ptr %8, align 8, !tbaa !20
  %223 = getelementptr inbounds nuw i8, ptr %222, i64 238888
  %224 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %223, i64 %5
  %225 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %224) #6, !srcloc !57
  %226 = icmp eq i64 %225, 0
  %227 = zext nneg i32 %209 to i64
  %228 = shl nuw nsw i64 %227, 5
  %229 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %217, i64 %228) #6, !srcloc !58
  %230 = shl nuw nsw i32 %209, 5
  %231 = zext nneg i32 %230 to i64
  %232 = add i64 %229, %231
  %233 = select i1 %226, i32 0, i32 4
  %234 = load i64, ptr %192, align 8, !tbaa !59
  %235 = sub i64 %232, %219
  %236 = icmp ult i64 %235, %216
  %237 = sub i64 %232, %216
  %238 = add i64 %237, 32
  %239 = add i64 %216, -1
  %240 = icmp eq i64 %221, %229
  br label %241

241:                                              ; preds = %385, %197
  %242 = phi i32 [ %233, %197 ], [ %386, %385 ]
  %243 = phi i64 [ 0, %197 ], [ %387, %385 ]
  %244 = phi i64 [ 0, %197 ], [ %388, %385 ]
  %245 = phi i32 [ 24, %197 ], [ %312, %385 ]
  %246 = icmp slt i32 %242, 2
  br i1 %246, label %247, label %300

247:                                              ; preds = %241
  br i1 %236, label %248, label %249

248:                                              ; preds = %260, %249, %247
  br label %267

249:                                              ; preds = %247
  %250 = load ptr, ptr %8, align 8, !tbaa !20
  %251 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %250, i64 %5
  %252 = getelementptr inbounds nuw i8, ptr %251, i64 56
  %253 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %252) #6, !srcloc !60
  %254 = icmp ult i64 %253, %238
  br i1 %254, label %255, label %248

255:                                              ; preds = %249
  %256 = getelementptr inbounds nuw i8, ptr %251, i64 8
  %257 = load ptr, ptr %256, align 8, !tbaa !61
  %258 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %257) #6, !srcloc !60
  %259 = icmp ult i64 %258, %238
  br i1 %259, label %261, label %260

260:                                              ; preds = %255
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %252, i64 %258) #6, !srcloc !64
  br label %248

261:                                              ; preds = %255
  %262 = icmp eq i32 %242, 0
  br i1 %262, label %263, label %300

263:                                              ; preds = %261
  %264 = load ptr, ptr %8, align 8, !tbaa !20
  %265 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %264, i64 %5
  %266 = getelementptr inbounds nuw i8, ptr %265, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %266, i64 1) #6, !srcloc !49
  br label %300

267:                                              ; preds = %248, %267
  %268 = phi i32 [ %298, %267 ], [ 0, %248 ]
  %269 = shl i32 %268, 5
  %270 = zext i32 %269 to i64
  %271 = add i64 %229, %270
  %272 = and i64 %271, %239
  %273 = zext nneg i32 %268 to i64
  %274 = mul nuw nsw i64 %273, 4194272
  %275 = add i64 %274, %199
  %276 = sub i64 %4, %275
  %277 = tail call i64 @llvm.umin.i64(i64 %276, i64 4194272)
  %278 = trunc nuw nsw i64 %277 to i32
  %279 = add i64 %275, %193
  %280 = add i64 %275, %194
  %281 = add nsw i32 %278, -1
  %282 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %281, i64 1
  %283 = trunc i64 %280 to i32
  %284 = insertelement <4 x i32> %282, i32 %283, i64 3
  %285 = lshr i64 %280, 32
  %286 = trunc nuw i64 %285 to i32
  %287 = trunc i64 %279 to i32
  %288 = lshr i64 %279, 32
  %289 = trunc nuw i64 %288 to i32
  %290 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %286, i64 0
  %291 = insertelement <4 x i32> %290, i32 %287, i64 1
  %292 = insertelement <4 x i32> %291, i32 %289, i64 2
  %293 = icmp samesign ult i32 %268, %209
  %294 = select i1 %293, <4 x i32> %284, <4 x i32> zeroinitializer
  %295 = select i1 %293, <4 x i32> %292, <4 x i32> zeroinitializer
  %296 = getelementptr inbounds nuw i8, ptr %212, i64 %272
  store <4 x i32> %294, ptr %296, align 16, !tbaa !45
  %297 = getelementptr inbounds nuw i8, ptr %296, i64 16
  store <4 x i32> %295, ptr %297, align 16, !tbaa !45
  %298 = add nuw nsw i32 %268, 1
  %299 = icmp eq i32 %298, %204
  br i1 %299, label %300, label %267, !llvm.loop !65

300:                                              ; preds = %267, %263, %261, %241
  %301 = phi i32 [ %242, %241 ], [ 1, %261 ], [ 1, %263 ], [ 2, %267 ]
  %302 = icmp eq i32 %301, 2
  br i1 %302, label %303, label %308

303:                                              ; preds = %300
  br i1 %240, label %307, label %304

304:                                              ; preds = %303
  %305 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %220) #6, !srcloc !57
  %306 = icmp eq i64 %305, %229
  br i1 %306, label %307, label %308

307:                                              ; preds = %304, %303
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %214, i64 %232) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %220, i64 %232) #6, !srcloc !67
  br label %308

308:                                              ; preds = %307, %304, %300
  %309 = phi i32 [ 3, %307 ], [ %301, %300 ], [ 2, %304 ]
  %310 = icmp samesign ugt i32 %309, 2
  br i1 %310, label %389, label %311

311:                                              ; preds = %308
  %312 = add i32 %245, 1
  %313 = and i32 %312, 31
  %314 = icmp eq i32 %313, 0
  br i1 %314, label %315, label %385

315:                                              ; preds = %311
  %316 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %317 = icmp eq i64 %244, 0
  br i1 %317, label %341, label %318

318:                                              ; preds = %315
  %319 = icmp eq i32 %309, 1
  br i1 %319, label %320, label %334

320:                                              ; preds = %318
  %321 = load ptr, ptr %8, align 8, !tbaa !20
  %322 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %321, i64 %5
  %323 = getelementptr inbounds nuw i8, ptr %322, i64 27944
  %324 = getelementptr inbounds nuw i8, ptr %322, i64 27952
  %325 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %324) #6, !srcloc !57
  %326 = add i64 %325, 2000
  %327 = icmp ugt i64 %316, %326
  br i1 %327, label %328, label %334

328:                                              ; preds = %320
  %329 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %324, i64 %325, i64 %316) #6, !srcloc !68
  %330 = icmp eq i64 %329, %325
  br i1 %330, label %331, label %334

331:                                              ; preds = %328
  %332 = tail call i64 @llvm.umax.i64(i64 %244, i64 %325)
  %333 = sub i64 %316, %332
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %323, i64 %333) #6, !srcloc !49
  br label %334

334:                                              ; preds = %331, %328, %320, %318
  %335 = load ptr, ptr %8, align 8, !tbaa !20
  %336 = getelementptr inbounds nuw i8, ptr %335, i64 238888
  %337 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %336, i64 %5
  %338 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %337) #6, !srcloc !57
  %339 = icmp eq i64 %338, 0
  %340 = select i1 %339, i32 %309, i32 4
  br label %341

341:                                              ; preds = %334, %315
  %342 = phi i32 [ %309, %315 ], [ %340, %334 ]
  %343 = phi i64 [ %316, %315 ], [ %244, %334 ]
  %344 = and i32 %312, 992
  %345 = icmp eq i32 %344, 0
  br i1 %345, label %346, label %385

346:                                              ; preds = %341
  %347 = sub i64 %316, %343
  %348 = load ptr, ptr %195, align 8, !tbaa !69
  %349 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %348) #6, !srcloc !33
  %350 = icmp eq i32 %349, 0
  br i1 %350, label %351, label %382

351:                                              ; preds = %346
  %352 = icmp ult i64 %347, 50000000
  br i1 %352, label %353, label %355

353:                                              ; preds = %351
  %354 = icmp ugt i64 %347, %234
  br label %382

355:                                              ; preds = %351
  %356 = load ptr, ptr %196, align 8, !tbaa !70
  %357 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %356) #6, !srcloc !57
  %358 = icmp eq i64 %243, 0
  %359 = select i1 %358, i64 %357, i64 %243
  %360 = getelementptr inbounds nuw i8, ptr %356, i64 24
  %361 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %360) #6, !srcloc !57
  %362 = icmp ugt i64 %359, %361
  br i1 %362, label %365, label %363

363:                                              ; preds = %355
  %364 = getelementptr inbounds nuw i8, ptr %356, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %364, i64 1) #6, !srcloc !64
  br label %365

365:                                              ; preds = %363, %355
  %366 = sub i64 %357, %359
  %367 = add i64 %366, 125000000
  %368 = tail call i64 @llvm.umin.i64(i64 %347, i64 %367)
  %369 = icmp ugt i64 %368, %234
  %370 = lshr i64 %347, 5
  %371 = icmp ugt i64 %370, %234
  %372 = or i1 %371, %369
  br i1 %372, label %382, label %373

373:                                              ; preds = %365
  %374 = getelementptr inbounds nuw i8, ptr %356, i64 16
  %375 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %374) #6, !srcloc !57
  %376 = icmp eq i64 %375, 0
  br i1 %376, label %377, label %382

377:                                              ; preds = %373
  %378 = icmp ugt i64 %366, 199999999
  br i1 %378, label %379, label %382

379:                                              ; preds = %377
  %380 = getelementptr inbounds nuw i8, ptr %356, i64 8
  %381 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %380) #6, !srcloc !57
  br label %382

382:                                              ; preds = %379, %377, %373, %365, %353, %346
  %383 = phi i64 [ %243, %353 ], [ %359, %365 ], [ %359, %379 ], [ %359, %377 ], [ %359, %373 ], [ %243, %346 ]
  %384 = phi i1 [ %354, %353 ], [ true, %365 ], [ false, %379 ], [ false, %377 ], [ true, %373 ], [ true, %346 ]
  br i1 %384, label %389, label %385

385:                                              ; preds = %382, %341, %311
  %386 = phi i32 [ %342, %382 ], [ %342, %341 ], [ %309, %311 ]
  %387 = phi i64 [ %383, %382 ], [ %243, %341 ], [ %243, %311 ]
  %388 = phi i64 [ %343, %382 ], [ %343, %341 ], [ %244, %311 ]
  br label %241, !llvm.loop !71

389:                                              ; preds = %382, %308
  %390 = phi i32 [ %309, %308 ], [ %342, %382 ]
  %391 = icmp eq i32 %390, 3
  br i1 %391, label %396, label %392

392:                                              ; preds = %389
  %393 = load ptr, ptr %8, align 8, !tbaa !20
  %394 = getelementptr inbounds nuw i8, ptr %393, i64 238888
  %395 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %394, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %395, i64 %231) #6, !srcloc !49
  br label %396

396:                                              ; preds = %392, %389
  %397 = phi i64 [ 0, %392 ], [ %232, %389 ]
  %398 = icmp ne i64 %397, 0
  br i1 %398, label %399, label %409

399:                                              ; preds = %396
  %400 = load ptr, ptr %8, align 8, !tbaa !20
  %401 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %400, i64 %5
  %402 = getelementptr inbounds nuw i8, ptr %401, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %402, i64 %227) #6, !srcloc !49
  %403 = load ptr, ptr %8, align 8, !tbaa !20
  %404 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %403, i64 %5
  %405 = getelementptr inbounds nuw i8, ptr %404, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %405, i64 %206) #6, !srcloc !49
  %406 = add i64 %199, 134216704
  %407 = icmp ult i64 %406, %4
  %408 = add i64 %198, -134216704
  br i1 %407, label %197, label %409, !llvm.loop !72

409:                                              ; preds = %399, %396, %183
  %410 = phi i1 [ false, %183 ], [ %398, %396 ], [ %398, %399 ]
  br i1 %410, label %443, label %411

411:                                              ; preds = %409
  %412 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %413 = load ptr, ptr %412, align 8, !tbaa !22
  %414 = getelementptr inbounds nuw i8, ptr %413, i64 4
  %415 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %414) #6, !srcloc !23
  %416 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %417 = load ptr, ptr %416, align 8, !tbaa !24
  %418 = add i32 %415, 1
  %419 = cmpxchg ptr %417, i32 %415, i32 %418 seq_cst seq_cst, align 4
  %420 = extractvalue { i32, i1 } %419, 1
  br i1 %420, label %421, label %426

421:                                              ; preds = %411
  %422 = getelementptr inbounds nuw i8, ptr %413, i64 12
  store i32 2, ptr %422, align 4, !tbaa !25
  %423 = getelementptr inbounds nuw i8, ptr %413, i64 16
  store i32 %71, ptr %423, align 8, !tbaa !40
  %424 = getelementptr inbounds nuw i8, ptr %413, i64 20
  store i32 0, ptr %424, align 4, !tbaa !41
  %425 = getelementptr inbounds nuw i8, ptr %413, i64 24
  store i64 0, ptr %425, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %413, i32 %418) #6, !srcloc !29
  br label %428

426:                                              ; preds = %411
  %427 = getelementptr inbounds nuw i8, ptr %413, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %427, i32 1) #6, !srcloc !30
  br label %428

428:                                              ; preds = %426, %421
  %429 = getelementptr inbounds nuw i8, ptr %413, i64 48
  %430 = load i32, ptr %429, align 8, !tbaa !31
  %431 = icmp eq i32 %430, 0
  br i1 %431, label %443, label %432

432:                                              ; preds = %428
  %433 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %434 = getelementptr inbounds nuw i8, ptr %413, i64 52
  br label %435

435:                                              ; preds = %438, %432
  %436 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %434) #6, !srcloc !33
  %437 = icmp eq i32 %436, 0
  br i1 %437, label %438, label %442

438:                                              ; preds = %435
  %439 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %440 = sub i64 %439, %433
  %441 = icmp ult i64 %440, 5000000000
  br i1 %441, label %435, label %442, !llvm.loop !34

442:                                              ; preds = %438, %435
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %443

443:                                              ; preds = %428, %442, %409
  %444 = zext i1 %410 to i32
  br label %445

445:                                              ; preds = %443, %177
  %446 = phi i32 [ %444, %443 ], [ 1, %177 ]
  %447 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %446, i32 0, i32 31)
  %448 = zext i32 %447 to i64
  %449 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %450 = zext i32 %449 to i64
  %451 = shl nuw i64 %450, 32
  %452 = or disjoint i64 %451, %448
  %453 = zext nneg i32 %9 to i64
  br label %454

454:                                              ; preds = %445, %454
  %455 = phi i64 [ %452, %445 ], [ %471, %454 ]
  %456 = phi i32 [ 0, %445 ], [ %470, %454 ]
  %457 = phi i64 [ 0, %445 ], [ %469, %454 ]
  %458 = and i64 %455, 15
  %459 = icmp ult i64 %455, 16
  %460 = select i1 %459, i64 0, i64 16
  %461 = or disjoint i64 %460, %458
  %462 = icmp samesign ugt i64 %461, %453
  %463 = zext i1 %462 to i32
  %464 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %463) #6, !srcloc !73
  %465 = and i32 %464, 15
  %466 = zext nneg i32 %465 to i64
  %467 = zext nneg i32 %456 to i64
  %468 = shl i64 %466, %467
  %469 = or i64 %468, %457
  %470 = add i32 %456, 4
  %471 = lshr i64 %455, 4
  %472 = icmp ugt i32 %464, 15
  br i1 %472, label %454, label %473, !llvm.loop !74

473:                                              ; preds = %454
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %474 = icmp ne i64 %469, 0
  br label %1382

475:                                              ; preds = %173, %101, %105
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %476 = load i32, ptr %80, align 4, !tbaa !18
  %477 = sub i32 %71, %476
  %478 = load i32, ptr %88, align 8, !tbaa !19
  %479 = icmp ult i32 %477, %478
  br i1 %479, label %480, label %597

480:                                              ; preds = %475
  %481 = ptrtoint ptr %68 to i64
  %482 = ptrtoint ptr %100 to i64
  %483 = xor i64 %482, %481
  %484 = and i64 %483, 15
  %485 = icmp eq i64 %484, 0
  %486 = and i64 %483, 3
  %487 = icmp eq i64 %486, 0
  %488 = select i1 %487, i64 4, i64 1
  %489 = select i1 %485, i64 16, i64 %488
  %490 = icmp eq i64 %489, 1
  %491 = sub i64 0, %481
  %492 = add nsw i64 %489, -1
  %493 = and i64 %492, %491
  %494 = tail call i64 @llvm.umin.i64(i64 %4, i64 %493)
  %495 = select i1 %490, i64 %4, i64 %494
  %496 = sub i64 %4, %495
  %497 = sub nsw i64 0, %489
  %498 = and i64 %496, %497
  %499 = getelementptr inbounds nuw i8, ptr %68, i64 %495
  %500 = getelementptr inbounds nuw i8, ptr %100, i64 %495
  %501 = zext nneg i32 %9 to i64
  br i1 %485, label %502, label %550

502:                                              ; preds = %480
  %503 = lshr i64 %498, 4
  %504 = icmp samesign ugt i64 %503, %501
  br i1 %504, label %505, label %573

505:                                              ; preds = %502
  %506 = shl i64 %0, 2
  %507 = and i64 %506, 4294967292
  %508 = and i64 %0, 4294967295
  %509 = shl i64 %0, 1
  %510 = and i64 %509, 4294967294
  %511 = mul i64 %0, 3
  %512 = and i64 %511, 4294967295
  br label %513

513:                                              ; preds = %505, %547
  %514 = phi i64 [ %501, %505 ], [ %548, %547 ]
  %515 = getelementptr inbounds nuw <4 x i32>, ptr %500, i64 %514
  %516 = load <4 x i32>, ptr %515, align 16, !tbaa !45
  %517 = add nuw nsw i64 %514, %508
  %518 = icmp samesign ult i64 %517, %503
  br i1 %518, label %519, label %522

519:                                              ; preds = %513
  %520 = getelementptr inbounds nuw <4 x i32>, ptr %500, i64 %517
  %521 = load <4 x i32>, ptr %520, align 16, !tbaa !45
  br label %522

522:                                              ; preds = %519, %513
  %523 = phi <4 x i32> [ %521, %519 ], [ zeroinitializer, %513 ]
  %524 = add nuw nsw i64 %514, %510
  %525 = icmp samesign ult i64 %524, %503
  br i1 %525, label %526, label %529

526:                                              ; preds = %522
  %527 = getelementptr inbounds nuw <4 x i32>, ptr %500, i64 %524
  %528 = load <4 x i32>, ptr %527, align 16, !tbaa !45
  br label %529

529:                                              ; preds = %526, %522
  %530 = phi <4 x i32> [ %528, %526 ], [ zeroinitializer, %522 ]
  %531 = add nuw nsw i64 %514, %512
  %532 = icmp samesign ult i64 %531, %503
  br i1 %532, label %533, label %536

533:                                              ; preds = %529
  %534 = getelementptr inbounds nuw <4 x i32>, ptr %500, i64 %531
  %535 = load <4 x i32>, ptr %534, align 16, !tbaa !45
  br label %536

536:                                              ; preds = %529, %533
  %537 = phi <4 x i32> [ %535, %533 ], [ zeroinitializer, %529 ]
  %538 = getelementptr inbounds nuw <4 x i32>, ptr %499, i64 %514
  store <4 x i32> %516, ptr %538, align 16, !tbaa !45
  br i1 %518, label %539, label %541

539:                                              ; preds = %536
  %540 = getelementptr inbounds nuw <4 x i32>, ptr %499, i64 %517
  store <4 x i32> %523, ptr %540, align 16, !tbaa !45
  br label %541

541:                                              ; preds = %539, %536
  br i1 %525, label %542, label %544

542:                                              ; preds = %541
  %543 = getelementptr inbounds nuw <4 x i32>, ptr %499, i64 %524
  store <4 x i32> %530, ptr %543, align 16, !tbaa !45
  br label %544

544:                                              ; preds = %542, %541
  br i1 %532, label %545, label %547

545:                                              ; preds = %544
  %546 = getelementptr inbounds nuw <4 x i32>, ptr %499, i64 %531
  store <4 x i32> %537, ptr %546, align 16, !tbaa !45
  br label %547

547:                                              ; preds = %545, %544
  %548 = add nuw nsw i64 %514, %507
  %549 = icmp samesign ult i64 %548, %503
  br i1 %549, label %513, label %573, !llvm.loop !46

550:                                              ; preds = %480
  %551 = lshr i64 %498, 2
  %552 = icmp samesign ugt i64 %551, %501
  br i1 %552, label %553, label %573

553:                                              ; preds = %550
  %554 = shl i64 %0, 1
  %555 = and i64 %554, 4294967294
  %556 = and i64 %0, 4294967295
  br label %557

557:                                              ; preds = %553, %567
  %558 = phi i64 [ %501, %553 ], [ %571, %567 ]
  %559 = getelementptr inbounds nuw i32, ptr %500, i64 %558
  %560 = load i32, ptr %559, align 4, !tbaa !3
  %561 = add nuw nsw i64 %558, %556
  %562 = icmp samesign ult i64 %561, %551
  br i1 %562, label %563, label %567

563:                                              ; preds = %557
  %564 = getelementptr inbounds nuw i32, ptr %500, i64 %561
  %565 = load i32, ptr %564, align 4, !tbaa !3
  %566 = getelementptr inbounds nuw i32, ptr %499, i64 %558
  store i32 %560, ptr %566, align 4, !tbaa !3
  br label %567

567:                                              ; preds = %557, %563
  %568 = phi i64 [ %561, %563 ], [ %558, %557 ]
  %569 = phi i32 [ %565, %563 ], [ %560, %557 ]
  %570 = getelementptr inbounds nuw i32, ptr %499, i64 %568
  store i32 %569, ptr %570, align 4, !tbaa !3
  %571 = add nuw nsw i64 %558, %555
  %572 = icmp samesign ult i64 %571, %551
  br i1 %572, label %557, label %573, !llvm.loop !47

573:                                              ; preds = %567, %547, %550, %502
  %574 = sub i64 %4, %498
  %575 = icmp ugt i64 %574, %501
  br i1 %575, label %576, label %588

576:                                              ; preds = %573
  %577 = and i64 %0, 4294967295
  br label %578

578:                                              ; preds = %576, %578
  %579 = phi i64 [ %501, %576 ], [ %586, %578 ]
  %580 = icmp ult i64 %579, %495
  %581 = select i1 %580, i64 0, i64 %498
  %582 = add i64 %581, %579
  %583 = getelementptr inbounds nuw i8, ptr %100, i64 %582
  %584 = load i8, ptr %583, align 1, !tbaa !45
  %585 = getelementptr inbounds nuw i8, ptr %68, i64 %582
  store i8 %584, ptr %585, align 1, !tbaa !45
  %586 = add i64 %579, %577
  %587 = icmp ult i64 %586, %574
  br i1 %587, label %578, label %588, !llvm.loop !48

588:                                              ; preds = %578, %573
  br i1 %10, label %596, label %589

589:                                              ; preds = %588
  %590 = load ptr, ptr %8, align 8, !tbaa !20
  %591 = getelementptr inbounds nuw i8, ptr %590, i64 16384
  %592 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %591, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %592, i64 1) #6, !srcloc !49
  %593 = load ptr, ptr %8, align 8, !tbaa !20
  %594 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %593, i64 %5
  %595 = getelementptr inbounds nuw i8, ptr %594, i64 16392
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %595, i64 %4) #6, !srcloc !49
  br label %596

596:                                              ; preds = %589, %588
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br label %1382

597:                                              ; preds = %475
  %598 = zext nneg i32 %9 to i64
  %599 = getelementptr inbounds nuw i8, ptr %8, i64 100
  %600 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %601 = getelementptr inbounds nuw i8, ptr %8, i64 872
  %602 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %603 = getelementptr inbounds nuw i8, ptr %8, i64 8
  %604 = shl i64 %0, 1
  %605 = and i64 %604, 4294967294
  %606 = and i64 %0, 4294967295
  %607 = shl i64 %0, 2
  %608 = and i64 %607, 4294967292
  %609 = mul i64 %0, 3
  %610 = and i64 %609, 4294967295
  br label %611

611:                                              ; preds = %1344, %597
  %612 = phi i64 [ 0, %597 ], [ %1347, %1344 ]
  %613 = icmp uge i64 %612, %4
  br i1 %613, label %1348, label %614

614:                                              ; preds = %611
  %615 = sub nuw i64 %4, %612
  %616 = load i32, ptr %599, align 4, !tbaa !75
  %617 = zext i32 %616 to i64
  %618 = tail call i64 @llvm.umin.i64(i64 %615, i64 %617)
  %619 = getelementptr inbounds nuw i8, ptr %68, i64 %612
  %620 = getelementptr inbounds nuw i8, ptr %100, i64 %612
  br i1 %10, label %808, label %621

621:                                              ; preds = %614
  %622 = load i32, ptr %80, align 4, !tbaa !18
  %623 = sub i32 %71, %622
  %624 = load i32, ptr %88, align 8, !tbaa !19
  %625 = icmp ult i32 %623, %624
  %626 = load ptr, ptr %8, align 8, !tbaa !20
  %627 = getelementptr inbounds nuw i8, ptr %626, i64 25088
  %628 = getelementptr inbounds nuw i8, ptr %626, i64 38168
  %629 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %628, i64 %5
  %630 = select i1 %625, ptr %627, ptr %629
  %631 = getelementptr inbounds nuw i8, ptr %630, i64 768
  %632 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %631, i64 1) #6, !srcloc !58
  %633 = load i32, ptr %80, align 4, !tbaa !18
  %634 = sub i32 %71, %633
  %635 = load i32, ptr %88, align 8, !tbaa !19
  %636 = icmp ult i32 %634, %635
  %637 = load ptr, ptr %8, align 8, !tbaa !20
  %638 = getelementptr inbounds nuw i8, ptr %637, i64 25088
  %639 = getelementptr inbounds nuw i8, ptr %637, i64 38168
  %640 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %639, i64 %5
  %641 = select i1 %636, ptr %638, ptr %640
  %642 = and i64 %632, 31
  %643 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %641, i64 %642
  %644 = lshr i64 %632, 5
  br label %645

645:                                              ; preds = %691, %621
  %646 = phi i64 [ 0, %621 ], [ %692, %691 ]
  %647 = phi i64 [ 0, %621 ], [ %693, %691 ]
  %648 = phi i32 [ 24, %621 ], [ %652, %691 ]
  %649 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %643) #6, !srcloc !60
  %650 = icmp eq i64 %649, %644
  br i1 %650, label %694, label %651

651:                                              ; preds = %645
  %652 = add i32 %648, 1
  %653 = and i32 %652, 31
  %654 = icmp eq i32 %653, 0
  br i1 %654, label %655, label %691

655:                                              ; preds = %651
  %656 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %657 = icmp eq i64 %647, 0
  %658 = select i1 %657, i64 %656, i64 %647
  %659 = and i32 %652, 992
  %660 = icmp eq i32 %659, 0
  br i1 %660, label %661, label %691

661:                                              ; preds = %655
  %662 = load ptr, ptr %600, align 8, !tbaa !69
  %663 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %662) #6, !srcloc !33
  %664 = icmp eq i32 %663, 0
  br i1 %664, label %665, label %688

665:                                              ; preds = %661
  %666 = sub i64 %656, %658
  %667 = icmp ult i64 %666, 50000000
  br i1 %667, label %688, label %668

668:                                              ; preds = %665
  %669 = load ptr, ptr %601, align 8, !tbaa !70
  %670 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %669) #6, !srcloc !57
  %671 = icmp eq i64 %646, 0
  %672 = select i1 %671, i64 %670, i64 %646
  %673 = getelementptr inbounds nuw i8, ptr %669, i64 24
  %674 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %673) #6, !srcloc !57
  %675 = icmp ugt i64 %672, %674
  br i1 %675, label %678, label %676

676:                                              ; preds = %668
  %677 = getelementptr inbounds nuw i8, ptr %669, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %677, i64 1) #6, !srcloc !64
  br label %678

678:                                              ; preds = %676, %668
  %679 = getelementptr inbounds nuw i8, ptr %669, i64 16
  %680 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %679) #6, !srcloc !57
  %681 = icmp eq i64 %680, 0
  br i1 %681, label %682, label %688

682:                                              ; preds = %678
  %683 = sub i64 %670, %672
  %684 = icmp ugt i64 %683, 199999999
  br i1 %684, label %685, label %688

685:                                              ; preds = %682
  %686 = getelementptr inbounds nuw i8, ptr %669, i64 8
  %687 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %686) #6, !srcloc !57
  br label %688

688:                                              ; preds = %685, %682, %678, %665, %661
  %689 = phi i64 [ %646, %661 ], [ %672, %685 ], [ %672, %682 ], [ %672, %678 ], [ %646, %665 ]
  %690 = phi i1 [ true, %661 ], [ false, %685 ], [ false, %682 ], [ true, %678 ], [ false, %665 ]
  br i1 %690, label %808, label %691

691:                                              ; preds = %688, %655, %651
  %692 = phi i64 [ %689, %688 ], [ %646, %655 ], [ %646, %651 ]
  %693 = phi i64 [ %658, %688 ], [ %658, %655 ], [ %647, %651 ]
  br label %645, !llvm.loop !76

694:                                              ; preds = %645
  %695 = getelementptr inbounds nuw i8, ptr %643, i64 16
  %696 = load i64, ptr %695, align 8, !tbaa !77
  %697 = getelementptr inbounds nuw i8, ptr %643, i64 8
  %698 = load i64, ptr %697, align 8, !tbaa !79
  %699 = load ptr, ptr %8, align 8, !tbaa !20
  %700 = getelementptr inbounds nuw i8, ptr %699, i64 238888
  %701 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %700, i64 %5
  %702 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %701) #6, !srcloc !57
  %703 = icmp eq i64 %702, 0
  br i1 %703, label %704, label %802

704:                                              ; preds = %694
  %705 = icmp eq i64 %698, 0
  br i1 %705, label %808, label %706

706:                                              ; preds = %704
  %707 = load ptr, ptr %8, align 8, !tbaa !20
  %708 = getelementptr inbounds nuw i8, ptr %707, i64 238888
  %709 = and i64 %696, 4294967295
  %710 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %708, i64 %709
  %711 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %710) #6, !srcloc !57
  %712 = icmp eq i64 %711, 0
  br i1 %712, label %713, label %797

713:                                              ; preds = %706
  %714 = load i64, ptr %602, align 8, !tbaa !59
  br label %715

715:                                              ; preds = %794, %713
  %716 = phi i64 [ 0, %713 ], [ %795, %794 ]
  %717 = phi i64 [ 0, %713 ], [ %796, %794 ]
  %718 = phi i32 [ 24, %713 ], [ %731, %794 ]
  %719 = load ptr, ptr %8, align 8, !tbaa !20
  %720 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %719, i64 %709
  %721 = getelementptr inbounds nuw i8, ptr %720, i64 56
  %722 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %721) #6, !srcloc !60
  %723 = icmp ult i64 %722, %698
  br i1 %723, label %724, label %808

724:                                              ; preds = %715
  %725 = getelementptr inbounds nuw i8, ptr %720, i64 8
  %726 = load ptr, ptr %725, align 8, !tbaa !61
  %727 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %726) #6, !srcloc !60
  %728 = icmp ult i64 %727, %698
  br i1 %728, label %730, label %729

729:                                              ; preds = %724
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %721, i64 %727) #6, !srcloc !64
  br label %808

730:                                              ; preds = %724
  %731 = add i32 %718, 1
  %732 = and i32 %731, 31
  %733 = icmp eq i32 %732, 0
  br i1 %733, label %734, label %794

734:                                              ; preds = %730
  %735 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %736 = icmp eq i64 %717, 0
  br i1 %736, label %751, label %737

737:                                              ; preds = %734
  %738 = load ptr, ptr %8, align 8, !tbaa !20
  %739 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %738, i64 %709
  %740 = getelementptr inbounds nuw i8, ptr %739, i64 27944
  %741 = getelementptr inbounds nuw i8, ptr %739, i64 27952
  %742 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %741) #6, !srcloc !57
  %743 = add i64 %742, 2000
  %744 = icmp ugt i64 %735, %743
  br i1 %744, label %745, label %751

745:                                              ; preds = %737
  %746 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %741, i64 %742, i64 %735) #6, !srcloc !68
  %747 = icmp eq i64 %746, %742
  br i1 %747, label %748, label %751

748:                                              ; preds = %745
  %749 = tail call i64 @llvm.umax.i64(i64 %717, i64 %742)
  %750 = sub i64 %735, %749
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %740, i64 %750) #6, !srcloc !49
  br label %751

751:                                              ; preds = %748, %745, %737, %734
  %752 = phi i64 [ %735, %734 ], [ %717, %737 ], [ %717, %745 ], [ %717, %748 ]
  %753 = and i32 %731, 992
  %754 = icmp eq i32 %753, 0
  br i1 %754, label %755, label %794

755:                                              ; preds = %751
  %756 = sub i64 %735, %752
  %757 = load ptr, ptr %600, align 8, !tbaa !69
  %758 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %757) #6, !srcloc !33
  %759 = icmp eq i32 %758, 0
  br i1 %759, label %760, label %791

760:                                              ; preds = %755
  %761 = icmp ult i64 %756, 50000000
  br i1 %761, label %762, label %764

762:                                              ; preds = %760
  %763 = icmp ugt i64 %756, %714
  br label %791

764:                                              ; preds = %760
  %765 = load ptr, ptr %601, align 8, !tbaa !70
  %766 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %765) #6, !srcloc !57
  %767 = icmp eq i64 %716, 0
  %768 = select i1 %767, i64 %766, i64 %716
  %769 = getelementptr inbounds nuw i8, ptr %765, i64 24
  %770 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %769) #6, !srcloc !57
  %771 = icmp ugt i64 %768, %770
  br i1 %771, label %774, label %772

772:                                              ; preds = %764
  %773 = getelementptr inbounds nuw i8, ptr %765, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %773, i64 1) #6, !srcloc !64
  br label %774

774:                                              ; preds = %772, %764
  %775 = sub i64 %766, %768
  %776 = add i64 %775, 125000000
  %777 = tail call i64 @llvm.umin.i64(i64 %756, i64 %776)
  %778 = icmp ugt i64 %777, %714
  %779 = lshr i64 %756, 5
  %780 = icmp ugt i64 %779, %714
  %781 = or i1 %780, %778
  br i1 %781, label %791, label %782

782:                                              ; preds = %774
  %783 = getelementptr inbounds nuw i8, ptr %765, i64 16
  %784 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %783) #6, !srcloc !57
  %785 = icmp eq i64 %784, 0
  br i1 %785, label %786, label %791

786:                                              ; preds = %782
  %787 = icmp ugt i64 %775, 199999999
  br i1 %787, label %788, label %791

788:                                              ; preds = %786
  %789 = getelementptr inbounds nuw i8, ptr %765, i64 8
  %790 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %789) #6, !srcloc !57
  br label %791

791:                                              ; preds = %788, %786, %782, %774, %762, %755
  %792 = phi i64 [ %716, %762 ], [ %768, %774 ], [ %768, %788 ], [ %768, %786 ], [ %768, %782 ], [ %716, %755 ]
  %793 = phi i1 [ %763, %762 ], [ true, %774 ], [ false, %788 ], [ false, %786 ], [ true, %782 ], [ true, %755 ]
  br i1 %793, label %797, label %794

794:                                              ; preds = %791, %751, %730
  %795 = phi i64 [ %792, %791 ], [ %716, %751 ], [ %716, %730 ]
  %796 = phi i64 [ %752, %791 ], [ %752, %751 ], [ %717, %730 ]
  br label %715, !llvm.loop !80

797:                                              ; preds = %791, %706
  %798 = load ptr, ptr %8, align 8, !tbaa !20
  %799 = getelementptr inbounds nuw i8, ptr %798, i64 238888
  %800 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %799, i64 %709
  %801 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %800, i64 1) #6, !srcloc !81
  br label %802

802:                                              ; preds = %797, %694
  %803 = load ptr, ptr %8, align 8, !tbaa !20
  %804 = getelementptr inbounds nuw i8, ptr %803, i64 238888
  %805 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %804, i64 %5
  %806 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %805, i64 1) #6, !srcloc !81
  %807 = add nuw nsw i64 %644, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %643, i64 %807) #6, !srcloc !67
  br label %808

808:                                              ; preds = %688, %715, %802, %729, %704, %614
  %809 = phi i64 [ 0, %614 ], [ %632, %729 ], [ -1, %802 ], [ %632, %704 ], [ %632, %715 ], [ -1, %688 ]
  %810 = trunc i64 %809 to i32
  %811 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %810, i32 0, i32 31)
  %812 = zext i32 %811 to i64
  %813 = lshr i64 %809, 32
  %814 = trunc nuw i64 %813 to i32
  %815 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %814, i32 0, i32 31)
  %816 = zext i32 %815 to i64
  %817 = shl nuw i64 %816, 32
  %818 = or disjoint i64 %817, %812
  br label %819

819:                                              ; preds = %819, %808
  %820 = phi i64 [ %818, %808 ], [ %836, %819 ]
  %821 = phi i32 [ 0, %808 ], [ %835, %819 ]
  %822 = phi i64 [ 0, %808 ], [ %834, %819 ]
  %823 = and i64 %820, 15
  %824 = icmp ult i64 %820, 16
  %825 = select i1 %824, i64 0, i64 16
  %826 = or disjoint i64 %825, %823
  %827 = icmp samesign ugt i64 %826, %598
  %828 = zext i1 %827 to i32
  %829 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %828) #6, !srcloc !73
  %830 = and i32 %829, 15
  %831 = zext nneg i32 %830 to i64
  %832 = zext nneg i32 %821 to i64
  %833 = shl i64 %831, %832
  %834 = or i64 %833, %822
  %835 = add i32 %821, 4
  %836 = lshr i64 %820, 4
  %837 = icmp ugt i32 %829, 15
  br i1 %837, label %819, label %838, !llvm.loop !74

838:                                              ; preds = %819
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %839 = icmp eq i64 %834, -1
  br i1 %839, label %1348, label %840

840:                                              ; preds = %838
  br i1 %10, label %1081, label %841

841:                                              ; preds = %840
  %842 = load i32, ptr %80, align 4, !tbaa !18
  %843 = sub i32 %71, %842
  %844 = load i32, ptr %88, align 8, !tbaa !19
  %845 = icmp ult i32 %843, %844
  br i1 %845, label %846, label %848

846:                                              ; preds = %841
  %847 = load ptr, ptr %603, align 8, !tbaa !82
  br label %855

848:                                              ; preds = %841
  %849 = load ptr, ptr %8, align 8, !tbaa !20
  %850 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %849, i64 %5
  %851 = load ptr, ptr %850, align 8, !tbaa !83
  %852 = getelementptr inbounds nuw i8, ptr %850, i64 32
  %853 = load i64, ptr %852, align 8, !tbaa !84
  %854 = getelementptr inbounds nuw i8, ptr %851, i64 %853
  br label %855

855:                                              ; preds = %848, %846
  %856 = phi ptr [ %847, %846 ], [ %854, %848 ]
  %857 = and i64 %834, 31
  br i1 %845, label %861, label %858

858:                                              ; preds = %855
  %859 = load i32, ptr %599, align 4, !tbaa !75
  %860 = zext i32 %859 to i64
  br label %861

861:                                              ; preds = %858, %855
  %862 = phi i64 [ %860, %858 ], [ 1048576, %855 ]
  %863 = icmp eq i64 %618, 0
  br i1 %863, label %1081, label %864

864:                                              ; preds = %861
  %865 = mul nuw nsw i64 %862, %857
  %866 = getelementptr inbounds nuw i8, ptr %856, i64 %865
  %867 = ptrtoint ptr %866 to i64
  %868 = ptrtoint ptr %620 to i64
  br label %869

869:                                              ; preds = %1071, %864
  %870 = phi i64 [ %618, %864 ], [ %1080, %1071 ]
  %871 = phi i64 [ 0, %864 ], [ %1078, %1071 ]
  %872 = tail call i64 @llvm.umin.i64(i64 %870, i64 134216704)
  %873 = trunc nuw nsw i64 %872 to i32
  %874 = add nuw nsw i32 %873, 4194271
  %875 = udiv i32 %874, 4194272
  %876 = tail call i32 @llvm.umax.i32(i32 %875, i32 1)
  %877 = sub nuw nsw i64 %618, %871
  %878 = tail call i64 @llvm.umin.i64(i64 %877, i64 134216704)
  %879 = trunc nuw nsw i64 %878 to i32
  %880 = add nuw nsw i32 %879, 4194271
  %881 = udiv i32 %880, 4194272
  %882 = load ptr, ptr %8, align 8, !tbaa !20
  %883 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %882, i64 %5
  %884 = load ptr, ptr %883, align 8, !tbaa !39
  %885 = getelementptr inbounds nuw i8, ptr %883, i64 24
  %886 = load ptr, ptr %885, align 8, !tbaa !55
  %887 = getelementptr inbounds nuw i8, ptr %883, i64 32
  %888 = load i64, ptr %887, align 8, !tbaa !21
  %889 = getelementptr inbounds nuw i8, ptr %883, i64 40
  %890 = getelementptr inbounds nuw i8, ptr %883, i64 56
  %891 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %890) #6, !srcloc !57
  %892 = getelementptr inbounds nuw i8, ptr %883, i64 48
  %893 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %892) #6, !srcloc !57
  %894 = load ptr, ptr %8, align 8, !tbaa !20
  %895 = getelementptr inbounds nuw i8, ptr %894, i64 238888
  %896 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %895, i64 %5
  %897 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %896) #6, !srcloc !57
  %898 = icmp eq i64 %897, 0
  %899 = zext nneg i32 %881 to i64
  %900 = shl nuw nsw i64 %899, 5
  %901 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %889, i64 %900) #6, !srcloc !58
  %902 = shl nuw nsw i32 %881, 5
  %903 = zext nneg i32 %902 to i64
  %904 = add i64 %901, %903
  %905 = select i1 %898, i32 0, i32 4
  %906 = load i64, ptr %602, align 8, !tbaa !59
  %907 = sub i64 %904, %891
  %908 = icmp ult i64 %907, %888
  %909 = sub i64 %904, %888
  %910 = add i64 %909, 32
  %911 = add i64 %888, -1
  %912 = icmp eq i64 %893, %901
  br label %913

913:                                              ; preds = %1057, %869
  %914 = phi i32 [ %905, %869 ], [ %1058, %1057 ]
  %915 = phi i64 [ 0, %869 ], [ %1059, %1057 ]
  %916 = phi i64 [ 0, %869 ], [ %1060, %1057 ]
  %917 = phi i32 [ 24, %869 ], [ %984, %1057 ]
  %918 = icmp slt i32 %914, 2
  br i1 %918, label %919, label %972

919:                                              ; preds = %913
  br i1 %908, label %920, label %921

920:                                              ; preds = %932, %921, %919
  br label %939

921:                                              ; preds = %919
  %922 = load ptr, ptr %8, align 8, !tbaa !20
  %923 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %922, i64 %5
  %924 = getelementptr inbounds nuw i8, ptr %923, i64 56
  %925 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %924) #6, !srcloc !60
  %926 = icmp ult i64 %925, %910
  br i1 %926, label %927, label %920

927:                                              ; preds = %921
  %928 = getelementptr inbounds nuw i8, ptr %923, i64 8
  %929 = load ptr, ptr %928, align 8, !tbaa !61
  %930 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %929) #6, !srcloc !60
  %931 = icmp ult i64 %930, %910
  br i1 %931, label %933, label %932

932:                                              ; preds = %927
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %924, i64 %930) #6, !srcloc !64
  br label %920

933:                                              ; preds = %927
  %934 = icmp eq i32 %914, 0
  br i1 %934, label %935, label %972

935:                                              ; preds = %933
  %936 = load ptr, ptr %8, align 8, !tbaa !20
  %937 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %936, i64 %5
  %938 = getelementptr inbounds nuw i8, ptr %937, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %938, i64 1) #6, !srcloc !49
  br label %972

939:                                              ; preds = %920, %939
  %940 = phi i32 [ %970, %939 ], [ 0, %920 ]
  %941 = shl i32 %940, 5
  %942 = zext i32 %941 to i64
  %943 = add i64 %901, %942
  %944 = and i64 %943, %911
  %945 = zext nneg i32 %940 to i64
  %946 = mul nuw nsw i64 %945, 4194272
  %947 = add nuw nsw i64 %946, %871
  %948 = sub nsw i64 %618, %947
  %949 = tail call i64 @llvm.umin.i64(i64 %948, i64 4194272)
  %950 = trunc nuw nsw i64 %949 to i32
  %951 = add i64 %947, %867
  %952 = add i64 %947, %868
  %953 = add nsw i32 %950, -1
  %954 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %953, i64 1
  %955 = trunc i64 %952 to i32
  %956 = insertelement <4 x i32> %954, i32 %955, i64 3
  %957 = lshr i64 %952, 32
  %958 = trunc nuw i64 %957 to i32
  %959 = trunc i64 %951 to i32
  %960 = lshr i64 %951, 32
  %961 = trunc nuw i64 %960 to i32
  %962 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %958, i64 0
  %963 = insertelement <4 x i32> %962, i32 %959, i64 1
  %964 = insertelement <4 x i32> %963, i32 %961, i64 2
  %965 = icmp samesign ult i32 %940, %881
  %966 = select i1 %965, <4 x i32> %956, <4 x i32> zeroinitializer
  %967 = select i1 %965, <4 x i32> %964, <4 x i32> zeroinitializer
  %968 = getelementptr inbounds nuw i8, ptr %884, i64 %944
  store <4 x i32> %966, ptr %968, align 16, !tbaa !45
  %969 = getelementptr inbounds nuw i8, ptr %968, i64 16
  store <4 x i32> %967, ptr %969, align 16, !tbaa !45
  %970 = add nuw nsw i32 %940, 1
  %971 = icmp eq i32 %970, %876
  br i1 %971, label %972, label %939, !llvm.loop !65

972:                                              ; preds = %939, %935, %933, %913
  %973 = phi i32 [ %914, %913 ], [ 1, %933 ], [ 1, %935 ], [ 2, %939 ]
  %974 = icmp eq i32 %973, 2
  br i1 %974, label %975, label %980

975:                                              ; preds = %972
  br i1 %912, label %979, label %976

976:                                              ; preds = %975
  %977 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %892) #6, !srcloc !57
  %978 = icmp eq i64 %977, %901
  br i1 %978, label %979, label %980

979:                                              ; preds = %976, %975
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %886, i64 %904) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %892, i64 %904) #6, !srcloc !67
  br label %980

980:                                              ; preds = %979, %976, %972
  %981 = phi i32 [ 3, %979 ], [ %973, %972 ], [ 2, %976 ]
  %982 = icmp samesign ugt i32 %981, 2
  br i1 %982, label %1061, label %983

983:                                              ; preds = %980
  %984 = add i32 %917, 1
  %985 = and i32 %984, 31
  %986 = icmp eq i32 %985, 0
  br i1 %986, label %987, label %1057

987:                                              ; preds = %983
  %988 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %989 = icmp eq i64 %916, 0
  br i1 %989, label %1013, label %990

990:                                              ; preds = %987
  %991 = icmp eq i32 %981, 1
  br i1 %991, label %992, label %1006

992:                                              ; preds = %990
  %993 = load ptr, ptr %8, align 8, !tbaa !20
  %994 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %993, i64 %5
  %995 = getelementptr inbounds nuw i8, ptr %994, i64 27944
  %996 = getelementptr inbounds nuw i8, ptr %994, i64 27952
  %997 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %996) #6, !srcloc !57
  %998 = add i64 %997, 2000
  %999 = icmp ugt i64 %988, %998
  br i1 %999, label %1000, label %1006

1000:                                             ; preds = %992
  %1001 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %996, i64 %997, i64 %988) #6, !srcloc !68
  %1002 = icmp eq i64 %1001, %997
  br i1 %1002, label %1003, label %1006

1003:                                             ; preds = %1000
  %1004 = tail call i64 @llvm.umax.i64(i64 %916, i64 %997)
  %1005 = sub i64 %988, %1004
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %995, i64 %1005) #6, !srcloc !49
  br label %1006

1006:                                             ; preds = %1003, %1000, %992, %990
  %1007 = load ptr, ptr %8, align 8, !tbaa !20
  %1008 = getelementptr inbounds nuw i8, ptr %1007, i64 238888
  %1009 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1008, i64 %5
  %1010 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1009) #6, !srcloc !57
  %1011 = icmp eq i64 %1010, 0
  %1012 = select i1 %1011, i32 %981, i32 4
  br label %1013

1013:                                             ; preds = %1006, %987
  %1014 = phi i32 [ %981, %987 ], [ %1012, %1006 ]
  %1015 = phi i64 [ %988, %987 ], [ %916, %1006 ]
  %1016 = and i32 %984, 992
  %1017 = icmp eq i32 %1016, 0
  br i1 %1017, label %1018, label %1057

1018:                                             ; preds = %1013
  %1019 = sub i64 %988, %1015
  %1020 = load ptr, ptr %600, align 8, !tbaa !69
  %1021 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1020) #6, !srcloc !33
  %1022 = icmp eq i32 %1021, 0
  br i1 %1022, label %1023, label %1054

1023:                                             ; preds = %1018
  %1024 = icmp ult i64 %1019, 50000000
  br i1 %1024, label %1025, label %1027

1025:                                             ; preds = %1023
  %1026 = icmp ugt i64 %1019, %906
  br label %1054

1027:                                             ; preds = %1023
  %1028 = load ptr, ptr %601, align 8, !tbaa !70
  %1029 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1028) #6, !srcloc !57
  %1030 = icmp eq i64 %915, 0
  %1031 = select i1 %1030, i64 %1029, i64 %915
  %1032 = getelementptr inbounds nuw i8, ptr %1028, i64 24
  %1033 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1032) #6, !srcloc !57
  %1034 = icmp ugt i64 %1031, %1033
  br i1 %1034, label %1037, label %1035

1035:                                             ; preds = %1027
  %1036 = getelementptr inbounds nuw i8, ptr %1028, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1036, i64 1) #6, !srcloc !64
  br label %1037

1037:                                             ; preds = %1035, %1027
  %1038 = sub i64 %1029, %1031
  %1039 = add i64 %1038, 125000000
  %1040 = tail call i64 @llvm.umin.i64(i64 %1019, i64 %1039)
  %1041 = icmp ugt i64 %1040, %906
  %1042 = lshr i64 %1019, 5
  %1043 = icmp ugt i64 %1042, %906
  %1044 = or i1 %1043, %1041
  br i1 %1044, label %1054, label %1045

1045:                                             ; preds = %1037
  %1046 = getelementptr inbounds nuw i8, ptr %1028, i64 16
  %1047 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1046) #6, !srcloc !57
  %1048 = icmp eq i64 %1047, 0
  br i1 %1048, label %1049, label %1054

1049:                                             ; preds = %1045
  %1050 = icmp ugt i64 %1038, 199999999
  br i1 %1050, label %1051, label %1054

1051:                                             ; preds = %1049
  %1052 = getelementptr inbounds nuw i8, ptr %1028, i64 8
  %1053 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1052) #6, !srcloc !57
  br label %1054

1054:                                             ; preds = %1051, %1049, %1045, %1037, %1025, %1018
  %1055 = phi i64 [ %915, %1025 ], [ %1031, %1037 ], [ %1031, %1051 ], [ %1031, %1049 ], [ %1031, %1045 ], [ %915, %1018 ]
  %1056 = phi i1 [ %1026, %1025 ], [ true, %1037 ], [ false, %1051 ], [ false, %1049 ], [ true, %1045 ], [ true, %1018 ]
  br i1 %1056, label %1061, label %1057

1057:                                             ; preds = %1054, %1013, %983
  %1058 = phi i32 [ %1014, %1054 ], [ %1014, %1013 ], [ %981, %983 ]
  %1059 = phi i64 [ %1055, %1054 ], [ %915, %1013 ], [ %915, %983 ]
  %1060 = phi i64 [ %1015, %1054 ], [ %1015, %1013 ], [ %916, %983 ]
  br label %913, !llvm.loop !71

1061:                                             ; preds = %1054, %980
  %1062 = phi i32 [ %981, %980 ], [ %1014, %1054 ]
  %1063 = icmp eq i32 %1062, 3
  br i1 %1063, label %1068, label %1064

1064:                                             ; preds = %1061
  %1065 = load ptr, ptr %8, align 8, !tbaa !20
  %1066 = getelementptr inbounds nuw i8, ptr %1065, i64 238888
  %1067 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1066, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1067, i64 %903) #6, !srcloc !49
  br label %1068

1068:                                             ; preds = %1064, %1061
  %1069 = phi i64 [ 0, %1064 ], [ %904, %1061 ]
  %1070 = icmp eq i64 %1069, 0
  br i1 %1070, label %1081, label %1071

1071:                                             ; preds = %1068
  %1072 = load ptr, ptr %8, align 8, !tbaa !20
  %1073 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1072, i64 %5
  %1074 = getelementptr inbounds nuw i8, ptr %1073, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1074, i64 %899) #6, !srcloc !49
  %1075 = load ptr, ptr %8, align 8, !tbaa !20
  %1076 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1075, i64 %5
  %1077 = getelementptr inbounds nuw i8, ptr %1076, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1077, i64 %878) #6, !srcloc !49
  %1078 = add nuw nsw i64 %871, 134216704
  %1079 = icmp samesign ult i64 %1078, %618
  %1080 = add nsw i64 %870, -134216704
  br i1 %1079, label %869, label %1081, !llvm.loop !72

1081:                                             ; preds = %1071, %1068, %861, %840
  %1082 = phi i64 [ 0, %840 ], [ 0, %861 ], [ %1069, %1068 ], [ %1069, %1071 ]
  %1083 = icmp eq i64 %1082, 0
  br i1 %1083, label %1182, label %1084

1084:                                             ; preds = %1081
  %1085 = load i64, ptr %602, align 8, !tbaa !59
  br label %1086

1086:                                             ; preds = %1165, %1084
  %1087 = phi i64 [ 0, %1084 ], [ %1166, %1165 ]
  %1088 = phi i64 [ 0, %1084 ], [ %1167, %1165 ]
  %1089 = phi i32 [ 24, %1084 ], [ %1102, %1165 ]
  %1090 = load ptr, ptr %8, align 8, !tbaa !20
  %1091 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1090, i64 %5
  %1092 = getelementptr inbounds nuw i8, ptr %1091, i64 56
  %1093 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1092) #6, !srcloc !60
  %1094 = icmp ult i64 %1093, %1082
  br i1 %1094, label %1095, label %1168

1095:                                             ; preds = %1086
  %1096 = getelementptr inbounds nuw i8, ptr %1091, i64 8
  %1097 = load ptr, ptr %1096, align 8, !tbaa !61
  %1098 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1097) #6, !srcloc !60
  %1099 = icmp ult i64 %1098, %1082
  br i1 %1099, label %1101, label %1100

1100:                                             ; preds = %1095
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1092, i64 %1098) #6, !srcloc !64
  br label %1168

1101:                                             ; preds = %1095
  %1102 = add i32 %1089, 1
  %1103 = and i32 %1102, 31
  %1104 = icmp eq i32 %1103, 0
  br i1 %1104, label %1105, label %1165

1105:                                             ; preds = %1101
  %1106 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1107 = icmp eq i64 %1088, 0
  br i1 %1107, label %1122, label %1108

1108:                                             ; preds = %1105
  %1109 = load ptr, ptr %8, align 8, !tbaa !20
  %1110 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1109, i64 %5
  %1111 = getelementptr inbounds nuw i8, ptr %1110, i64 27944
  %1112 = getelementptr inbounds nuw i8, ptr %1110, i64 27952
  %1113 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1112) #6, !srcloc !57
  %1114 = add i64 %1113, 2000
  %1115 = icmp ugt i64 %1106, %1114
  br i1 %1115, label %1116, label %1122

1116:                                             ; preds = %1108
  %1117 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1112, i64 %1113, i64 %1106) #6, !srcloc !68
  %1118 = icmp eq i64 %1117, %1113
  br i1 %1118, label %1119, label %1122

1119:                                             ; preds = %1116
  %1120 = tail call i64 @llvm.umax.i64(i64 %1088, i64 %1113)
  %1121 = sub i64 %1106, %1120
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1111, i64 %1121) #6, !srcloc !49
  br label %1122

1122:                                             ; preds = %1119, %1116, %1108, %1105
  %1123 = phi i64 [ %1106, %1105 ], [ %1088, %1108 ], [ %1088, %1116 ], [ %1088, %1119 ]
  %1124 = and i32 %1102, 992
  %1125 = icmp eq i32 %1124, 0
  br i1 %1125, label %1126, label %1165

1126:                                             ; preds = %1122
  %1127 = sub i64 %1106, %1123
  %1128 = load ptr, ptr %600, align 8, !tbaa !69
  %1129 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1128) #6, !srcloc !33
  %1130 = icmp eq i32 %1129, 0
  br i1 %1130, label %1131, label %1162

1131:                                             ; preds = %1126
  %1132 = icmp ult i64 %1127, 50000000
  br i1 %1132, label %1133, label %1135

1133:                                             ; preds = %1131
  %1134 = icmp ugt i64 %1127, %1085
  br label %1162

1135:                                             ; preds = %1131
  %1136 = load ptr, ptr %601, align 8, !tbaa !70
  %1137 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1136) #6, !srcloc !57
  %1138 = icmp eq i64 %1087, 0
  %1139 = select i1 %1138, i64 %1137, i64 %1087
  %1140 = getelementptr inbounds nuw i8, ptr %1136, i64 24
  %1141 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1140) #6, !srcloc !57
  %1142 = icmp ugt i64 %1139, %1141
  br i1 %1142, label %1145, label %1143

1143:                                             ; preds = %1135
  %1144 = getelementptr inbounds nuw i8, ptr %1136, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1144, i64 1) #6, !srcloc !64
  br label %1145

1145:                                             ; preds = %1143, %1135
  %1146 = sub i64 %1137, %1139
  %1147 = add i64 %1146, 125000000
  %1148 = tail call i64 @llvm.umin.i64(i64 %1127, i64 %1147)
  %1149 = icmp ugt i64 %1148, %1085
  %1150 = lshr i64 %1127, 5
  %1151 = icmp ugt i64 %1150, %1085
  %1152 = or i1 %1151, %1149
  br i1 %1152, label %1162, label %1153

1153:                                             ; preds = %1145
  %1154 = getelementptr inbounds nuw i8, ptr %1136, i64 16
  %1155 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1154) #6, !srcloc !57
  %1156 = icmp eq i64 %1155, 0
  br i1 %1156, label %1157, label %1162

1157:                                             ; preds = %1153
  %1158 = icmp ugt i64 %1146, 199999999
  br i1 %1158, label %1159, label %1162

1159:                                             ; preds = %1157
  %1160 = getelementptr inbounds nuw i8, ptr %1136, i64 8
  %1161 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1160) #6, !srcloc !57
  br label %1162

1162:                                             ; preds = %1159, %1157, %1153, %1145, %1133, %1126
  %1163 = phi i64 [ %1087, %1133 ], [ %1139, %1145 ], [ %1139, %1159 ], [ %1139, %1157 ], [ %1139, %1153 ], [ %1087, %1126 ]
  %1164 = phi i1 [ %1134, %1133 ], [ true, %1145 ], [ false, %1159 ], [ false, %1157 ], [ true, %1153 ], [ true, %1126 ]
  br i1 %1164, label %1182, label %1165

1165:                                             ; preds = %1162, %1122, %1101
  %1166 = phi i64 [ %1163, %1162 ], [ %1087, %1122 ], [ %1087, %1101 ]
  %1167 = phi i64 [ %1123, %1162 ], [ %1123, %1122 ], [ %1088, %1101 ]
  br label %1086, !llvm.loop !80

1168:                                             ; preds = %1086, %1100
  %1169 = load i32, ptr %80, align 4, !tbaa !18
  %1170 = sub i32 %71, %1169
  %1171 = load i32, ptr %88, align 8, !tbaa !19
  %1172 = icmp ult i32 %1170, %1171
  br i1 %1172, label %1182, label %1173

1173:                                             ; preds = %1168
  %1174 = load ptr, ptr %8, align 8, !tbaa !20
  %1175 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1174, i64 %5
  %1176 = getelementptr inbounds nuw i8, ptr %1175, i64 8
  %1177 = load ptr, ptr %1176, align 8, !tbaa !61
  %1178 = getelementptr inbounds nuw i8, ptr %1177, i64 8
  %1179 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1178) #6, !srcloc !60
  %1180 = icmp eq i64 %1179, 0
  %1181 = zext i1 %1180 to i32
  br label %1182

1182:                                             ; preds = %1162, %1173, %1168, %1081
  %1183 = phi i32 [ %1181, %1173 ], [ 0, %1081 ], [ 1, %1168 ], [ 0, %1162 ]
  %1184 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1183, i32 0, i32 31)
  %1185 = zext i32 %1184 to i64
  %1186 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %1187 = zext i32 %1186 to i64
  %1188 = shl nuw i64 %1187, 32
  %1189 = or disjoint i64 %1188, %1185
  br label %1190

1190:                                             ; preds = %1190, %1182
  %1191 = phi i64 [ %1189, %1182 ], [ %1207, %1190 ]
  %1192 = phi i32 [ 0, %1182 ], [ %1206, %1190 ]
  %1193 = phi i64 [ 0, %1182 ], [ %1205, %1190 ]
  %1194 = and i64 %1191, 15
  %1195 = icmp ult i64 %1191, 16
  %1196 = select i1 %1195, i64 0, i64 16
  %1197 = or disjoint i64 %1196, %1194
  %1198 = icmp samesign ugt i64 %1197, %598
  %1199 = zext i1 %1198 to i32
  %1200 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1199) #6, !srcloc !73
  %1201 = and i32 %1200, 15
  %1202 = zext nneg i32 %1201 to i64
  %1203 = zext nneg i32 %1192 to i64
  %1204 = shl i64 %1202, %1203
  %1205 = or i64 %1204, %1193
  %1206 = add i32 %1192, 4
  %1207 = lshr i64 %1191, 4
  %1208 = icmp ugt i32 %1200, 15
  br i1 %1208, label %1190, label %1209, !llvm.loop !74

1209:                                             ; preds = %1190
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1210 = icmp eq i64 %1205, 0
  br i1 %1210, label %1327, label %1211

1211:                                             ; preds = %1209
  %1212 = load i32, ptr %80, align 4, !tbaa !18
  %1213 = sub i32 %71, %1212
  %1214 = load i32, ptr %88, align 8, !tbaa !19
  %1215 = icmp ult i32 %1213, %1214
  br i1 %1215, label %1216, label %1218

1216:                                             ; preds = %1211
  %1217 = load ptr, ptr %603, align 8, !tbaa !82
  br label %1225

1218:                                             ; preds = %1211
  %1219 = load ptr, ptr %8, align 8, !tbaa !20
  %1220 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1219, i64 %5
  %1221 = load ptr, ptr %1220, align 8, !tbaa !83
  %1222 = getelementptr inbounds nuw i8, ptr %1220, i64 32
  %1223 = load i64, ptr %1222, align 8, !tbaa !84
  %1224 = getelementptr inbounds nuw i8, ptr %1221, i64 %1223
  br label %1225

1225:                                             ; preds = %1218, %1216
  %1226 = phi ptr [ %1217, %1216 ], [ %1224, %1218 ]
  %1227 = and i64 %834, 31
  br i1 %1215, label %1231, label %1228

1228:                                             ; preds = %1225
  %1229 = load i32, ptr %599, align 4, !tbaa !75
  %1230 = zext i32 %1229 to i64
  br label %1231

1231:                                             ; preds = %1228, %1225
  %1232 = phi i64 [ %1230, %1228 ], [ 1048576, %1225 ]
  %1233 = mul nuw nsw i64 %1232, %1227
  %1234 = getelementptr inbounds nuw i8, ptr %1226, i64 %1233
  %1235 = ptrtoint ptr %619 to i64
  %1236 = ptrtoint ptr %1234 to i64
  %1237 = xor i64 %1236, %1235
  %1238 = and i64 %1237, 15
  %1239 = icmp eq i64 %1238, 0
  %1240 = and i64 %1237, 3
  %1241 = icmp eq i64 %1240, 0
  %1242 = select i1 %1241, i64 4, i64 1
  %1243 = select i1 %1239, i64 16, i64 %1242
  %1244 = icmp eq i64 %1243, 1
  %1245 = sub i64 0, %1235
  %1246 = add nsw i64 %1243, -1
  %1247 = and i64 %1246, %1245
  %1248 = tail call i64 @llvm.umin.i64(i64 %618, i64 %1247)
  %1249 = select i1 %1244, i64 %618, i64 %1248
  %1250 = sub nsw i64 %618, %1249
  %1251 = sub nsw i64 0, %1243
  %1252 = and i64 %1250, %1251
  %1253 = getelementptr inbounds nuw i8, ptr %619, i64 %1249
  %1254 = getelementptr inbounds nuw i8, ptr %1234, i64 %1249
  br i1 %1239, label %1255, label %1295

1255:                                             ; preds = %1231
  %1256 = lshr i64 %1252, 4
  %1257 = icmp samesign ugt i64 %1256, %598
  br i1 %1257, label %1258, label %1314

1258:                                             ; preds = %1255, %1292
  %1259 = phi i64 [ %1293, %1292 ], [ %598, %1255 ]
  %1260 = getelementptr inbounds nuw <4 x i32>, ptr %1254, i64 %1259
  %1261 = load <4 x i32>, ptr %1260, align 16, !tbaa !45
  %1262 = add nuw nsw i64 %1259, %606
  %1263 = icmp samesign ult i64 %1262, %1256
  br i1 %1263, label %1264, label %1267

1264:                                             ; preds = %1258
  %1265 = getelementptr inbounds nuw <4 x i32>, ptr %1254, i64 %1262
  %1266 = load <4 x i32>, ptr %1265, align 16, !tbaa !45
  br label %1267

1267:                                             ; preds = %1264, %1258
  %1268 = phi <4 x i32> [ %1266, %1264 ], [ zeroinitializer, %1258 ]
  %1269 = add nuw nsw i64 %1259, %605
  %1270 = icmp samesign ult i64 %1269, %1256
  br i1 %1270, label %1271, label %1274

1271:                                             ; preds = %1267
  %1272 = getelementptr inbounds nuw <4 x i32>, ptr %1254, i64 %1269
  %1273 = load <4 x i32>, ptr %1272, align 16, !tbaa !45
  br label %1274

1274:                                             ; preds = %1271, %1267
  %1275 = phi <4 x i32> [ %1273, %1271 ], [ zeroinitializer, %1267 ]
  %1276 = add nuw nsw i64 %1259, %610
  %1277 = icmp samesign ult i64 %1276, %1256
  br i1 %1277, label %1278, label %1281

1278:                                             ; preds = %1274
  %1279 = getelementptr inbounds nuw <4 x i32>, ptr %1254, i64 %1276
  %1280 = load <4 x i32>, ptr %1279, align 16, !tbaa !45
  br label %1281

1281:                                             ; preds = %1278, %1274
  %1282 = phi <4 x i32> [ %1280, %1278 ], [ zeroinitializer, %1274 ]
  %1283 = getelementptr inbounds nuw <4 x i32>, ptr %1253, i64 %1259
  store <4 x i32> %1261, ptr %1283, align 16, !tbaa !45
  br i1 %1263, label %1284, label %1286

1284:                                             ; preds = %1281
  %1285 = getelementptr inbounds nuw <4 x i32>, ptr %1253, i64 %1262
  store <4 x i32> %1268, ptr %1285, align 16, !tbaa !45
  br label %1286

1286:                                             ; preds = %1284, %1281
  br i1 %1270, label %1287, label %1289

1287:                                             ; preds = %1286
  %1288 = getelementptr inbounds nuw <4 x i32>, ptr %1253, i64 %1269
  store <4 x i32> %1275, ptr %1288, align 16, !tbaa !45
  br label %1289

1289:                                             ; preds = %1287, %1286
  br i1 %1277, label %1290, label %1292

1290:                                             ; preds = %1289
  %1291 = getelementptr inbounds nuw <4 x i32>, ptr %1253, i64 %1276
  store <4 x i32> %1282, ptr %1291, align 16, !tbaa !45
  br label %1292

1292:                                             ; preds = %1290, %1289
  %1293 = add nuw nsw i64 %1259, %608
  %1294 = icmp samesign ult i64 %1293, %1256
  br i1 %1294, label %1258, label %1314, !llvm.loop !46

1295:                                             ; preds = %1231
  %1296 = lshr i64 %1252, 2
  %1297 = icmp samesign ugt i64 %1296, %598
  br i1 %1297, label %1298, label %1314

1298:                                             ; preds = %1295, %1308
  %1299 = phi i64 [ %1312, %1308 ], [ %598, %1295 ]
  %1300 = getelementptr inbounds nuw i32, ptr %1254, i64 %1299
  %1301 = load i32, ptr %1300, align 4, !tbaa !3
  %1302 = add nuw nsw i64 %1299, %606
  %1303 = icmp samesign ult i64 %1302, %1296
  br i1 %1303, label %1304, label %1308

1304:                                             ; preds = %1298
  %1305 = getelementptr inbounds nuw i32, ptr %1253, i64 %1299
  %1306 = getelementptr inbounds nuw i32, ptr %1254, i64 %1302
  %1307 = load i32, ptr %1306, align 4, !tbaa !3
  store i32 %1301, ptr %1305, align 4, !tbaa !3
  br label %1308

1308:                                             ; preds = %1304, %1298
  %1309 = phi i64 [ %1302, %1304 ], [ %1299, %1298 ]
  %1310 = phi i32 [ %1307, %1304 ], [ %1301, %1298 ]
  %1311 = getelementptr inbounds nuw i32, ptr %1253, i64 %1309
  store i32 %1310, ptr %1311, align 4, !tbaa !3
  %1312 = add nuw nsw i64 %1299, %605
  %1313 = icmp samesign ult i64 %1312, %1296
  br i1 %1313, label %1298, label %1314, !llvm.loop !47

1314:                                             ; preds = %1308, %1292, %1295, %1255
  %1315 = sub nsw i64 %618, %1252
  %1316 = icmp ugt i64 %1315, %598
  br i1 %1316, label %1317, label %1327

1317:                                             ; preds = %1314, %1317
  %1318 = phi i64 [ %1325, %1317 ], [ %598, %1314 ]
  %1319 = icmp ult i64 %1318, %1249
  %1320 = select i1 %1319, i64 0, i64 %1252
  %1321 = add i64 %1320, %1318
  %1322 = getelementptr inbounds nuw i8, ptr %1234, i64 %1321
  %1323 = load i8, ptr %1322, align 1, !tbaa !45
  %1324 = getelementptr inbounds nuw i8, ptr %619, i64 %1321
  store i8 %1323, ptr %1324, align 1, !tbaa !45
  %1325 = add i64 %1318, %606
  %1326 = icmp ult i64 %1325, %1315
  br i1 %1326, label %1317, label %1327, !llvm.loop !48

1327:                                             ; preds = %1317, %1314, %1209
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %1344, label %1328

1328:                                             ; preds = %1327
  %1329 = load i32, ptr %80, align 4, !tbaa !18
  %1330 = sub i32 %71, %1329
  %1331 = load i32, ptr %88, align 8, !tbaa !19
  %1332 = icmp ult i32 %1330, %1331
  %1333 = load ptr, ptr %8, align 8, !tbaa !20
  %1334 = getelementptr inbounds nuw i8, ptr %1333, i64 38168
  %1335 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1334, i64 %5
  %1336 = getelementptr inbounds nuw i8, ptr %1333, i64 25088
  %1337 = select i1 %1332, ptr %1336, ptr %1335
  %1338 = and i64 %834, 31
  %1339 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1337, i64 %1338
  %1340 = getelementptr inbounds nuw i8, ptr %1339, i64 8
  store i64 %1082, ptr %1340, align 8, !tbaa !79
  %1341 = getelementptr inbounds nuw i8, ptr %1339, i64 16
  store i64 %5, ptr %1341, align 8, !tbaa !77
  %1342 = lshr i64 %834, 5
  %1343 = add nuw nsw i64 %1342, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1339, i64 %1343) #6, !srcloc !67
  br label %1344

1344:                                             ; preds = %1328, %1327
  %1345 = load i32, ptr %599, align 4, !tbaa !75
  %1346 = zext i32 %1345 to i64
  %1347 = add i64 %612, %1346
  br i1 %1210, label %1348, label %611, !llvm.loop !90

1348:                                             ; preds = %838, %611, %1344
  %1349 = or i1 %10, %613
  br i1 %1349, label %1382, label %1350

1350:                                             ; preds = %1348
  %1351 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %1352 = load ptr, ptr %1351, align 8, !tbaa !22
  %1353 = getelementptr inbounds nuw i8, ptr %1352, i64 4
  %1354 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1353) #6, !srcloc !23
  %1355 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %1356 = load ptr, ptr %1355, align 8, !tbaa !24
  %1357 = add i32 %1354, 1
  %1358 = cmpxchg ptr %1356, i32 %1354, i32 %1357 seq_cst seq_cst, align 4
  %1359 = extractvalue { i32, i1 } %1358, 1
  br i1 %1359, label %1360, label %1365

1360:                                             ; preds = %1350
  %1361 = getelementptr inbounds nuw i8, ptr %1352, i64 12
  store i32 2, ptr %1361, align 4, !tbaa !25
  %1362 = getelementptr inbounds nuw i8, ptr %1352, i64 16
  store i32 %71, ptr %1362, align 8, !tbaa !40
  %1363 = getelementptr inbounds nuw i8, ptr %1352, i64 20
  store i32 0, ptr %1363, align 4, !tbaa !41
  %1364 = getelementptr inbounds nuw i8, ptr %1352, i64 24
  store i64 0, ptr %1364, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1352, i32 %1357) #6, !srcloc !29
  br label %1367

1365:                                             ; preds = %1350
  %1366 = getelementptr inbounds nuw i8, ptr %1352, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1366, i32 1) #6, !srcloc !30
  br label %1367

1367:                                             ; preds = %1365, %1360
  %1368 = getelementptr inbounds nuw i8, ptr %1352, i64 48
  %1369 = load i32, ptr %1368, align 8, !tbaa !31
  %1370 = icmp eq i32 %1369, 0
  br i1 %1370, label %1382, label %1371

1371:                                             ; preds = %1367
  %1372 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1373 = getelementptr inbounds nuw i8, ptr %1352, i64 52
  br label %1374

1374:                                             ; preds = %1377, %1371
  %1375 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1373) #6, !srcloc !33
  %1376 = icmp eq i32 %1375, 0
  br i1 %1376, label %1377, label %1381

1377:                                             ; preds = %1374
  %1378 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1379 = sub i64 %1378, %1372
  %1380 = icmp ult i64 %1379, 5000000000
  br i1 %1380, label %1374, label %1381, !llvm.loop !34

1381:                                             ; preds = %1377, %1374
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1382

1382:                                             ; preds = %1348, %1367, %1381, %473, %596
  %1383 = phi i1 [ %474, %473 ], [ true, %596 ], [ false, %1381 ], [ false, %1367 ], [ %613, %1348 ]
  %1384 = load i32, ptr %80, align 4, !tbaa !18
  %1385 = sub i32 %71, %1384
  %1386 = load i32, ptr %88, align 8, !tbaa !19
  %1387 = icmp ult i32 %1385, %1386
  br i1 %1387, label %1388, label %1399

1388:                                             ; preds = %1382
  %1389 = getelementptr inbounds nuw i8, ptr %8, i64 48
  %1390 = load i64, ptr %1389, align 8, !tbaa !43
  %1391 = icmp ult i64 %4, %1390
  br i1 %1391, label %1652, label %1392

1392:                                             ; preds = %1388
  %1393 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %1394 = zext nneg i32 %1385 to i64
  %1395 = shl nuw i64 1, %1394
  %1396 = load i64, ptr %1393, align 8, !tbaa !44
  %1397 = and i64 %1396, %1395
  %1398 = icmp eq i64 %1397, 0
  br i1 %1398, label %1652, label %1399

1399:                                             ; preds = %1382, %1392
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %1622, label %1400

1400:                                             ; preds = %1399
  br i1 %1383, label %1401, label %1549

1401:                                             ; preds = %1400
  %1402 = load ptr, ptr %8, align 8, !tbaa !20
  %1403 = getelementptr inbounds nuw i8, ptr %1402, i64 238888
  %1404 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1403, i64 %5
  %1405 = load i32, ptr %80, align 4, !tbaa !18
  %1406 = sub i32 %71, %1405
  %1407 = load i32, ptr %88, align 8, !tbaa !19
  %1408 = icmp ult i32 %1406, %1407
  br i1 %1408, label %1416, label %1409

1409:                                             ; preds = %1401
  %1410 = getelementptr inbounds nuw i8, ptr %1404, i64 8
  %1411 = getelementptr inbounds nuw i8, ptr %1404, i64 16
  %1412 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1410) #6, !srcloc !60
  %1413 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1411) #6, !srcloc !57
  %1414 = icmp eq i64 %1412, %1413
  %1415 = load ptr, ptr %8, align 8, !tbaa !20
  br label %1416

1416:                                             ; preds = %1409, %1401
  %1417 = phi ptr [ %1402, %1401 ], [ %1415, %1409 ]
  %1418 = phi i64 [ 0, %1401 ], [ %1412, %1409 ]
  %1419 = phi i1 [ true, %1401 ], [ %1414, %1409 ]
  %1420 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1417, i64 %5
  %1421 = getelementptr inbounds nuw i8, ptr %1420, i64 48
  %1422 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1421) #6, !srcloc !57
  %1423 = load ptr, ptr %8, align 8, !tbaa !20
  %1424 = getelementptr inbounds nuw i8, ptr %1423, i64 238888
  %1425 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1424, i64 %5
  %1426 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1425) #6, !srcloc !57
  %1427 = icmp eq i64 %1426, 0
  br i1 %1427, label %1428, label %1549

1428:                                             ; preds = %1416
  %1429 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %1430 = load i64, ptr %1429, align 8, !tbaa !59
  %1431 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %1432 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %1433

1433:                                             ; preds = %1514, %1428
  %1434 = phi i64 [ 0, %1428 ], [ %1515, %1514 ]
  %1435 = phi i64 [ 0, %1428 ], [ %1516, %1514 ]
  %1436 = phi i32 [ 24, %1428 ], [ %1451, %1514 ]
  %1437 = load ptr, ptr %8, align 8, !tbaa !20
  %1438 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1437, i64 %5
  %1439 = getelementptr inbounds nuw i8, ptr %1438, i64 56
  %1440 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1439) #6, !srcloc !60
  %1441 = icmp ult i64 %1440, %1422
  br i1 %1441, label %1442, label %1448

1442:                                             ; preds = %1433
  %1443 = getelementptr inbounds nuw i8, ptr %1438, i64 8
  %1444 = load ptr, ptr %1443, align 8, !tbaa !61
  %1445 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1444) #6, !srcloc !60
  %1446 = icmp ult i64 %1445, %1422
  br i1 %1446, label %1448, label %1447

1447:                                             ; preds = %1442
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1439, i64 %1445) #6, !srcloc !64
  br label %1448

1448:                                             ; preds = %1447, %1442, %1433
  %1449 = phi i1 [ true, %1433 ], [ true, %1447 ], [ false, %1442 ]
  br i1 %1449, label %1517, label %1450

1450:                                             ; preds = %1448
  %1451 = add i32 %1436, 1
  %1452 = and i32 %1451, 31
  %1453 = icmp eq i32 %1452, 0
  br i1 %1453, label %1454, label %1514

1454:                                             ; preds = %1450
  %1455 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1456 = icmp eq i64 %1435, 0
  br i1 %1456, label %1471, label %1457

1457:                                             ; preds = %1454
  %1458 = load ptr, ptr %8, align 8, !tbaa !20
  %1459 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1458, i64 %5
  %1460 = getelementptr inbounds nuw i8, ptr %1459, i64 27944
  %1461 = getelementptr inbounds nuw i8, ptr %1459, i64 27952
  %1462 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1461) #6, !srcloc !57
  %1463 = add i64 %1462, 2000
  %1464 = icmp ugt i64 %1455, %1463
  br i1 %1464, label %1465, label %1471

1465:                                             ; preds = %1457
  %1466 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1461, i64 %1462, i64 %1455) #6, !srcloc !68
  %1467 = icmp eq i64 %1466, %1462
  br i1 %1467, label %1468, label %1471

1468:                                             ; preds = %1465
  %1469 = tail call i64 @llvm.umax.i64(i64 %1435, i64 %1462)
  %1470 = sub i64 %1455, %1469
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1460, i64 %1470) #6, !srcloc !49
  br label %1471

1471:                                             ; preds = %1468, %1465, %1457, %1454
  %1472 = phi i64 [ %1455, %1454 ], [ %1435, %1457 ], [ %1435, %1465 ], [ %1435, %1468 ]
  %1473 = and i32 %1451, 992
  %1474 = icmp eq i32 %1473, 0
  br i1 %1474, label %1475, label %1514

1475:                                             ; preds = %1471
  %1476 = sub i64 %1455, %1472
  %1477 = load ptr, ptr %1431, align 8, !tbaa !69
  %1478 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1477) #6, !srcloc !33
  %1479 = icmp eq i32 %1478, 0
  br i1 %1479, label %1480, label %1517

1480:                                             ; preds = %1475
  %1481 = icmp ult i64 %1476, 50000000
  br i1 %1481, label %1482, label %1484

1482:                                             ; preds = %1480
  %1483 = icmp ugt i64 %1476, %1430
  br label %1511

1484:                                             ; preds = %1480
  %1485 = load ptr, ptr %1432, align 8, !tbaa !70
  %1486 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1485) #6, !srcloc !57
  %1487 = icmp eq i64 %1434, 0
  %1488 = select i1 %1487, i64 %1486, i64 %1434
  %1489 = getelementptr inbounds nuw i8, ptr %1485, i64 24
  %1490 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1489) #6, !srcloc !57
  %1491 = icmp ugt i64 %1488, %1490
  br i1 %1491, label %1494, label %1492

1492:                                             ; preds = %1484
  %1493 = getelementptr inbounds nuw i8, ptr %1485, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1493, i64 1) #6, !srcloc !64
  br label %1494

1494:                                             ; preds = %1492, %1484
  %1495 = sub i64 %1486, %1488
  %1496 = add i64 %1495, 125000000
  %1497 = tail call i64 @llvm.umin.i64(i64 %1476, i64 %1496)
  %1498 = icmp ugt i64 %1497, %1430
  %1499 = lshr i64 %1476, 5
  %1500 = icmp ugt i64 %1499, %1430
  %1501 = or i1 %1500, %1498
  br i1 %1501, label %1517, label %1502

1502:                                             ; preds = %1494
  %1503 = getelementptr inbounds nuw i8, ptr %1485, i64 16
  %1504 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1503) #6, !srcloc !57
  %1505 = icmp eq i64 %1504, 0
  br i1 %1505, label %1506, label %1517

1506:                                             ; preds = %1502
  %1507 = icmp ugt i64 %1495, 199999999
  br i1 %1507, label %1508, label %1511

1508:                                             ; preds = %1506
  %1509 = getelementptr inbounds nuw i8, ptr %1485, i64 8
  %1510 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1509) #6, !srcloc !57
  br label %1511

1511:                                             ; preds = %1508, %1506, %1482
  %1512 = phi i64 [ %1434, %1482 ], [ %1488, %1506 ], [ %1488, %1508 ]
  %1513 = phi i1 [ %1483, %1482 ], [ false, %1506 ], [ false, %1508 ]
  br i1 %1513, label %1517, label %1514

1514:                                             ; preds = %1511, %1471, %1450
  %1515 = phi i64 [ %1512, %1511 ], [ %1434, %1471 ], [ %1434, %1450 ]
  %1516 = phi i64 [ %1472, %1511 ], [ %1472, %1471 ], [ %1435, %1450 ]
  br label %1433, !llvm.loop !80

1517:                                             ; preds = %1511, %1502, %1494, %1475, %1448
  %1518 = xor i1 %1449, true
  %1519 = select i1 %1518, i1 true, i1 %1419
  br i1 %1519, label %1535, label %1520

1520:                                             ; preds = %1517
  %1521 = load i32, ptr %80, align 4, !tbaa !18
  %1522 = sub i32 %71, %1521
  %1523 = load i32, ptr %88, align 8, !tbaa !19
  %1524 = icmp ult i32 %1522, %1523
  br i1 %1524, label %1533, label %1525

1525:                                             ; preds = %1520
  %1526 = load ptr, ptr %8, align 8, !tbaa !20
  %1527 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1526, i64 %5
  %1528 = getelementptr inbounds nuw i8, ptr %1527, i64 8
  %1529 = load ptr, ptr %1528, align 8, !tbaa !61
  %1530 = getelementptr inbounds nuw i8, ptr %1529, i64 8
  %1531 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1530) #6, !srcloc !60
  %1532 = icmp eq i64 %1531, 0
  br i1 %1532, label %1533, label %1549

1533:                                             ; preds = %1525, %1520
  %1534 = getelementptr inbounds nuw i8, ptr %1404, i64 16
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1534, i64 %1418) #6, !srcloc !64
  br label %1536

1535:                                             ; preds = %1517
  br i1 %1449, label %1536, label %1549

1536:                                             ; preds = %1533, %1535
  %1537 = load i32, ptr %80, align 4, !tbaa !18
  %1538 = sub i32 %71, %1537
  %1539 = load i32, ptr %88, align 8, !tbaa !19
  %1540 = icmp ult i32 %1538, %1539
  br i1 %1540, label %1586, label %1541

1541:                                             ; preds = %1536
  %1542 = load ptr, ptr %8, align 8, !tbaa !20
  %1543 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1542, i64 %5
  %1544 = getelementptr inbounds nuw i8, ptr %1543, i64 8
  %1545 = load ptr, ptr %1544, align 8, !tbaa !61
  %1546 = getelementptr inbounds nuw i8, ptr %1545, i64 8
  %1547 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1546) #6, !srcloc !60
  %1548 = icmp eq i64 %1547, 0
  br i1 %1548, label %1586, label %1549

1549:                                             ; preds = %1541, %1535, %1525, %1416, %1400
  %1550 = load i32, ptr %80, align 4, !tbaa !18
  %1551 = sub i32 %71, %1550
  %1552 = load i32, ptr %88, align 8, !tbaa !19
  %1553 = icmp ult i32 %1551, %1552
  br i1 %1553, label %1586, label %1554

1554:                                             ; preds = %1549
  %1555 = load ptr, ptr %8, align 8, !tbaa !20
  %1556 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1555, i64 %5
  %1557 = getelementptr inbounds nuw i8, ptr %1556, i64 24
  %1558 = load ptr, ptr %1557, align 8, !tbaa !86
  %1559 = getelementptr inbounds nuw i8, ptr %1558, i64 8
  %1560 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1555, i64 %5
  %1561 = getelementptr inbounds nuw i8, ptr %1560, i64 238912
  %1562 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1563 = add i64 %4, 1000000000
  br label %1564

1564:                                             ; preds = %1567, %1554
  %1565 = tail call i64 asm sideeffect "atom.relaxed.sys.global.exch.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1561, i64 1) #6, !srcloc !87
  %1566 = icmp eq i64 %1565, 0
  br i1 %1566, label %1571, label %1567

1567:                                             ; preds = %1564
  %1568 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1569 = sub i64 %1568, %1562
  %1570 = icmp ult i64 %1569, %1563
  br i1 %1570, label %1564, label %1586, !llvm.loop !88

1571:                                             ; preds = %1564
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  %1572 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1559) #6, !srcloc !57
  %1573 = add i64 %1572, 1
  %1574 = getelementptr inbounds nuw i8, ptr %1558, i64 24
  %1575 = ptrtoint ptr %68 to i64
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1574, i64 %1575) #6, !srcloc !64
  %1576 = getelementptr inbounds nuw i8, ptr %1558, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1576, i64 %4) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1559, i64 %1573) #6, !srcloc !67
  %1577 = getelementptr inbounds nuw i8, ptr %1558, i64 16
  br label %1578

1578:                                             ; preds = %1581, %1571
  %1579 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1577) #6, !srcloc !60
  %1580 = icmp eq i64 %1579, %1573
  br i1 %1580, label %1585, label %1581

1581:                                             ; preds = %1578
  %1582 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1583 = sub i64 %1582, %1562
  %1584 = icmp ult i64 %1583, %1563
  br i1 %1584, label %1578, label %1585, !llvm.loop !89

1585:                                             ; preds = %1581, %1578
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1561, i64 0) #6, !srcloc !67
  br label %1586

1586:                                             ; preds = %1567, %1536, %1541, %1549, %1585
  %1587 = phi i1 [ true, %1536 ], [ true, %1541 ], [ false, %1585 ], [ false, %1549 ], [ false, %1567 ]
  br i1 %1587, label %1620, label %1588

1588:                                             ; preds = %1586
  %1589 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %1590 = load ptr, ptr %1589, align 8, !tbaa !22
  %1591 = getelementptr inbounds nuw i8, ptr %1590, i64 4
  %1592 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1591) #6, !srcloc !23
  %1593 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %1594 = load ptr, ptr %1593, align 8, !tbaa !24
  %1595 = add i32 %1592, 1
  %1596 = cmpxchg ptr %1594, i32 %1592, i32 %1595 seq_cst seq_cst, align 4
  %1597 = extractvalue { i32, i1 } %1596, 1
  br i1 %1597, label %1598, label %1603

1598:                                             ; preds = %1588
  %1599 = getelementptr inbounds nuw i8, ptr %1590, i64 12
  store i32 2, ptr %1599, align 4, !tbaa !25
  %1600 = getelementptr inbounds nuw i8, ptr %1590, i64 16
  store i32 %71, ptr %1600, align 8, !tbaa !40
  %1601 = getelementptr inbounds nuw i8, ptr %1590, i64 20
  store i32 0, ptr %1601, align 4, !tbaa !41
  %1602 = getelementptr inbounds nuw i8, ptr %1590, i64 24
  store i64 0, ptr %1602, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1590, i32 %1595) #6, !srcloc !29
  br label %1605

1603:                                             ; preds = %1588
  %1604 = getelementptr inbounds nuw i8, ptr %1590, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1604, i32 1) #6, !srcloc !30
  br label %1605

1605:                                             ; preds = %1603, %1598
  %1606 = getelementptr inbounds nuw i8, ptr %1590, i64 48
  %1607 = load i32, ptr %1606, align 8, !tbaa !31
  %1608 = icmp eq i32 %1607, 0
  br i1 %1608, label %1620, label %1609

1609:                                             ; preds = %1605
  %1610 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1611 = getelementptr inbounds nuw i8, ptr %1590, i64 52
  br label %1612

1612:                                             ; preds = %1615, %1609
  %1613 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1611) #6, !srcloc !33
  %1614 = icmp eq i32 %1613, 0
  br i1 %1614, label %1615, label %1619

1615:                                             ; preds = %1612
  %1616 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1617 = sub i64 %1616, %1610
  %1618 = icmp ult i64 %1617, 5000000000
  br i1 %1618, label %1612, label %1619, !llvm.loop !34

1619:                                             ; preds = %1615, %1612
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1620

1620:                                             ; preds = %1605, %1619, %1586
  %1621 = zext i1 %1587 to i32
  br label %1622

1622:                                             ; preds = %1399, %1620
  %1623 = phi i32 [ %1621, %1620 ], [ 1, %1399 ]
  %1624 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1623, i32 0, i32 31)
  %1625 = zext i32 %1624 to i64
  %1626 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %1627 = zext i32 %1626 to i64
  %1628 = shl nuw i64 %1627, 32
  %1629 = or disjoint i64 %1628, %1625
  %1630 = zext nneg i32 %9 to i64
  br label %1631

1631:                                             ; preds = %1622, %1631
  %1632 = phi i64 [ %1629, %1622 ], [ %1648, %1631 ]
  %1633 = phi i32 [ 0, %1622 ], [ %1647, %1631 ]
  %1634 = phi i64 [ 0, %1622 ], [ %1646, %1631 ]
  %1635 = and i64 %1632, 15
  %1636 = icmp ult i64 %1632, 16
  %1637 = select i1 %1636, i64 0, i64 16
  %1638 = or disjoint i64 %1637, %1635
  %1639 = icmp samesign ugt i64 %1638, %1630
  %1640 = zext i1 %1639 to i32
  %1641 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1640) #6, !srcloc !73
  %1642 = and i32 %1641, 15
  %1643 = zext nneg i32 %1642 to i64
  %1644 = zext nneg i32 %1633 to i64
  %1645 = shl i64 %1643, %1644
  %1646 = or i64 %1645, %1634
  %1647 = add i32 %1633, 4
  %1648 = lshr i64 %1632, 4
  %1649 = icmp ugt i32 %1641, 15
  br i1 %1649, label %1631, label %1650, !llvm.loop !74

1650:                                             ; preds = %1631
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1651 = icmp ne i64 %1646, 0
  br label %1652

1652:                                             ; preds = %1388, %1392, %1650
  %1653 = phi i1 [ %1651, %1650 ], [ %1383, %1392 ], [ %1383, %1388 ]
  %1654 = zext i1 %1653 to i64
  br label %1655

1655:                                             ; preds = %15, %64, %31, %50, %1652, %65
  %1656 = phi i64 [ 0, %65 ], [ 1, %15 ], [ %1654, %1652 ], [ 0, %50 ], [ 0, %31 ], [ 0, %64 ]
  tail call void asm sideeffect "fence.proxy.async.global;", "~{memory}"() #6, !srcloc !91
  ret i64 %1656
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_get_nbi(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5) local_unnamed_addr #1 {
  %7 = inttoptr i64 %1 to ptr addrspace(1)
  %8 = addrspacecast ptr addrspace(1) %7 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %10 = icmp ne i32 %9, 0
  %11 = getelementptr inbounds nuw i8, ptr %8, i64 84
  %12 = load i32, ptr %11, align 4, !tbaa !17
  %13 = zext i32 %12 to i64
  %14 = icmp ult i64 %5, %13
  br i1 %14, label %15, label %31

15:                                               ; preds = %6
  %16 = icmp eq i64 %4, 0
  br i1 %16, label %1394, label %17

17:                                               ; preds = %15
  %18 = load ptr, ptr %8, align 8, !tbaa !20
  %19 = getelementptr inbounds nuw i8, ptr %18, i64 236824
  %20 = load i64, ptr %19, align 8, !tbaa !21
  %21 = getelementptr inbounds nuw i8, ptr %18, i64 236832
  %22 = load i64, ptr %21, align 8, !tbaa !21
  %23 = sub i64 %3, %20
  %24 = icmp ugt i64 %23, 4095
  %25 = icmp ule i64 %23, %22
  %26 = select i1 %24, i1 %25, i1 false
  %27 = sub nuw i64 %22, %23
  %28 = icmp ule i64 %4, %27
  %29 = select i1 %26, i1 %28, i1 false
  %30 = or i1 %10, %29
  br i1 %30, label %65, label %32

31:                                               ; preds = %6
  br i1 %10, label %1394, label %32

32:                                               ; preds = %31, %17
  %33 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %34 = load ptr, ptr %33, align 8, !tbaa !22
  %35 = getelementptr inbounds nuw i8, ptr %34, i64 4
  %36 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %35) #6, !srcloc !23
  %37 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %38 = load ptr, ptr %37, align 8, !tbaa !24
  %39 = add i32 %36, 1
  %40 = cmpxchg ptr %38, i32 %36, i32 %39 seq_cst seq_cst, align 4
  %41 = extractvalue { i32, i1 } %40, 1
  br i1 %41, label %42, label %48

42:                                               ; preds = %32
  %43 = select i1 %14, i32 65, i32 64
  %44 = getelementptr inbounds nuw i8, ptr %34, i64 12
  store i32 %43, ptr %44, align 4, !tbaa !25
  %45 = select i1 %14, i64 %3, i64 %5
  %46 = getelementptr inbounds nuw i8, ptr %34, i64 24
  store i64 %45, ptr %46, align 8, !tbaa !27
  %47 = getelementptr inbounds nuw i8, ptr %34, i64 32
  store i64 %4, ptr %47, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %34, i32 %39) #6, !srcloc !29
  br label %50

48:                                               ; preds = %32
  %49 = getelementptr inbounds nuw i8, ptr %34, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %49, i32 1) #6, !srcloc !30
  br label %50

50:                                               ; preds = %48, %42
  %51 = getelementptr inbounds nuw i8, ptr %34, i64 48
  %52 = load i32, ptr %51, align 8, !tbaa !31
  %53 = icmp eq i32 %52, 0
  br i1 %53, label %1394, label %54

54:                                               ; preds = %50
  %55 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %56 = getelementptr inbounds nuw i8, ptr %34, i64 52
  br label %57

57:                                               ; preds = %60, %54
  %58 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %56) #6, !srcloc !33
  %59 = icmp eq i32 %58, 0
  br i1 %59, label %60, label %64

60:                                               ; preds = %57
  %61 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %62 = sub i64 %61, %55
  %63 = icmp ult i64 %62, 5000000000
  br i1 %63, label %57, label %64, !llvm.loop !34

64:                                               ; preds = %57, %60
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1394

65:                                               ; preds = %17
  br i1 %29, label %66, label %1394

66:                                               ; preds = %65
  %67 = inttoptr i64 %2 to ptr addrspace(1)
  %68 = addrspacecast ptr addrspace(1) %67 to ptr
  %69 = inttoptr i64 %3 to ptr addrspace(1)
  %70 = addrspacecast ptr addrspace(1) %69 to ptr
  %71 = trunc nuw i64 %5 to i32
  %72 = getelementptr inbounds nuw i8, ptr %8, i64 24
  %73 = load ptr, ptr %72, align 8, !tbaa !38
  %74 = load i32, ptr %73, align 4, !tbaa !3
  %75 = icmp eq i32 %74, 0
  %76 = ptrtoint ptr %70 to i64
  %77 = getelementptr inbounds nuw i8, ptr %8, i64 104
  %78 = getelementptr inbounds nuw i8, ptr %8, i64 80
  %79 = load i32, ptr %78, align 8, !tbaa !7
  %80 = getelementptr inbounds nuw i8, ptr %8, i64 92
  %81 = load i32, ptr %80, align 4, !tbaa !18
  %82 = sub i32 %79, %81
  %83 = zext i32 %82 to i64
  %84 = getelementptr inbounds nuw ptr, ptr %77, i64 %83
  %85 = load ptr, ptr %84, align 8, !tbaa !39
  %86 = ptrtoint ptr %85 to i64
  %87 = sub i32 %71, %81
  %88 = getelementptr inbounds nuw i8, ptr %8, i64 96
  %89 = load i32, ptr %88, align 8, !tbaa !19
  %90 = icmp uge i32 %87, %89
  br i1 %90, label %95, label %91

91:                                               ; preds = %66
  %92 = zext i32 %87 to i64
  %93 = getelementptr inbounds nuw ptr, ptr %77, i64 %92
  %94 = load ptr, ptr %93, align 8, !tbaa !39
  br label %95

95:                                               ; preds = %66, %91
  %96 = phi ptr [ %94, %91 ], [ inttoptr (i64 4611686018427387904 to ptr), %66 ]
  %97 = sub i64 %76, %86
  %98 = getelementptr inbounds nuw i8, ptr %96, i64 %97
  %99 = or i1 %75, %90
  %100 = select i1 %99, ptr %98, ptr %70
  br i1 %90, label %114, label %101

101:                                              ; preds = %95
  %102 = getelementptr inbounds nuw i8, ptr %8, i64 48
  %103 = load i64, ptr %102, align 8, !tbaa !43
  %104 = icmp ult i64 %4, %103
  br i1 %104, label %484, label %105

105:                                              ; preds = %101
  %106 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %107 = zext nneg i32 %87 to i64
  %108 = shl nuw i64 1, %107
  %109 = load i64, ptr %106, align 8, !tbaa !44
  %110 = and i64 %109, %108
  %111 = icmp eq i64 %110, 0
  br i1 %111, label %484, label %112

112:                                              ; preds = %105
  %113 = ptrtoint ptr %68 to i64
  br label %121

114:                                              ; preds = %95
  %115 = ptrtoint ptr %68 to i64
  %116 = sub i64 %115, %20
  %117 = icmp uge i64 %116, %22
  %118 = sub nuw i64 %22, %116
  %119 = icmp ugt i64 %4, %118
  %120 = select i1 %117, i1 true, i1 %119
  br i1 %120, label %121, label %177

121:                                              ; preds = %112, %114
  %122 = phi i64 [ %113, %112 ], [ %115, %114 ]
  %123 = getelementptr inbounds nuw i8, ptr %18, i64 24576
  %124 = getelementptr inbounds nuw i8, ptr %18, i64 27912
  br label %125

125:                                              ; preds = %173, %121
  %126 = phi i32 [ 0, %121 ], [ %174, %173 ]
  %127 = zext i32 %126 to i64
  %128 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %127
  %129 = load i64, ptr %128, align 8, !tbaa !21
  %130 = getelementptr inbounds nuw i8, ptr %128, i64 8
  %131 = load i64, ptr %130, align 8, !tbaa !21
  %132 = sub i64 %122, %129
  %133 = icmp ult i64 %132, %131
  %134 = sub i64 %131, %132
  %135 = icmp ule i64 %4, %134
  %136 = and i1 %133, %135
  %137 = or disjoint i32 %126, 1
  %138 = zext i32 %137 to i64
  %139 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %138
  %140 = load i64, ptr %139, align 8, !tbaa !21
  %141 = getelementptr inbounds nuw i8, ptr %139, i64 8
  %142 = load i64, ptr %141, align 8, !tbaa !21
  %143 = sub i64 %122, %140
  %144 = icmp ult i64 %143, %142
  %145 = sub i64 %142, %143
  %146 = icmp ule i64 %4, %145
  %147 = and i1 %144, %146
  %148 = or i1 %136, %147
  %149 = or disjoint i32 %126, 2
  %150 = zext i32 %149 to i64
  %151 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %150
  %152 = load i64, ptr %151, align 8, !tbaa !21
  %153 = getelementptr inbounds nuw i8, ptr %151, i64 8
  %154 = load i64, ptr %153, align 8, !tbaa !21
  %155 = sub i64 %122, %152
  %156 = icmp ult i64 %155, %154
  %157 = sub i64 %154, %155
  %158 = icmp ule i64 %4, %157
  %159 = and i1 %156, %158
  %160 = or i1 %148, %159
  %161 = or disjoint i32 %126, 3
  %162 = zext i32 %161 to i64
  %163 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %123, i64 %162
  %164 = load i64, ptr %163, align 8, !tbaa !21
  %165 = getelementptr inbounds nuw i8, ptr %163, i64 8
  %166 = load i64, ptr %165, align 8, !tbaa !21
  %167 = sub i64 %122, %164
  %168 = icmp ult i64 %167, %166
  %169 = sub i64 %166, %167
  %170 = icmp ule i64 %4, %169
  %171 = and i1 %168, %170
  %172 = or i1 %160, %171
  br i1 %172, label %177, label %173

173:                                              ; preds = %125
  %174 = add i32 %126, 4
  %175 = load i32, ptr %124, align 8, !tbaa !50
  %176 = icmp ult i32 %174, %175
  br i1 %176, label %125, label %484, !llvm.loop !54

177:                                              ; preds = %125, %114
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %454, label %178

178:                                              ; preds = %177
  %179 = load i32, ptr %80, align 4, !tbaa !18
  %180 = sub i32 %71, %179
  %181 = load i32, ptr %88, align 8, !tbaa !19
  %182 = icmp ult i32 %180, %181
  br i1 %182, label %191, label %183

183:                                              ; preds = %178
  %184 = load ptr, ptr %8, align 8, !tbaa !20
  %185 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %184, i64 %5
  %186 = getelementptr inbounds nuw i8, ptr %185, i64 8
  %187 = load ptr, ptr %186, align 8, !tbaa !61
  %188 = getelementptr inbounds nuw i8, ptr %187, i64 8
  %189 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %188) #6, !srcloc !60
  %190 = icmp eq i64 %189, 0
  br i1 %190, label %191, label %418

191:                                              ; preds = %178, %183
  %192 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %193 = ptrtoint ptr %68 to i64
  %194 = ptrtoint ptr %100 to i64
  %195 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %196 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %197

197:                                              ; preds = %399, %191
  %198 = phi i64 [ %4, %191 ], [ %408, %399 ]
  %199 = phi i64 [ 0, %191 ], [ %406, %399 ]
  %200 = tail call i64 @llvm.umin.i64(i64 %198, i64 134216704)
  %201 = trunc nuw nsw i64 %200 to i32
  %202 = add nuw nsw i32 %201, 4194271
  %203 = udiv i32 %202, 4194272
  %204 = tail call i32 @llvm.umax.i32(i32 %203, i32 1)
  %205 = sub nuw i64 %4, %199
  %206 = tail call i64 @llvm.umin.i64(i64 %205, i64 134216704)
  %207 = trunc nuw nsw i64 %206 to i32
  %208 = add nuw nsw i32 %207, 4194271
  %209 = udiv i32 %208, 4194272
  %210 = load ptr, ptr %8, align 8, !tbaa !20
  %211 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %210, i64 %5
  %212 = load ptr, ptr %211, align 8, !tbaa !39
  %213 = getelementptr inbounds nuw i8, ptr %211, i64 24
  %214 = load ptr, ptr %213, align 8, !tbaa !55
  %215 = getelementptr inbounds nuw i8, ptr %211, i64 32
  %216 = load i64, ptr %215, align 8, !tbaa !21
  %217 = getelementptr inbounds nuw i8, ptr %211, i64 40
  %218 = getelementptr inbounds nuw i8, ptr %211, i64 56
  %219 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %218) #6, !srcloc !57
  %220 = getelementptr inbounds nuw i8, ptr %211, i64 48
  %221 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %220) #6, !srcloc !57
  %222 = load ptr, ptr %8, align 8, !tbaa !20
  %223 = getelementptr inbounds nuw i8, ptr %222, i64 238888
  %224 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %223, i64 %5
  %225 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %224) #6, !srcloc !57
  %226 = icmp eq i64 %225, 0
  %227 = zext nneg i32 %209 to i64
  %228 = shl nuw nsw i64 %227, 5
  %229 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %217, i64 %228) #6, !srcloc !58
  %230 = shl nuw nsw i32 %209, 5
  %231 = zext nneg i32 %230 to i64
  %232 = add i64 %229, %231
  %233 = select i1 %226, i32 0, i32 4
  %234 = load i64, ptr %192, align 8, !tbaa !59
  %235 = sub i64 %232, %219
  %236 = icmp ult i64 %235, %216
  %237 = sub i64 %232, %216
  %238 = add i64 %237, 32
  %239 = add i64 %216, -1
  %240 = icmp eq i64 %221, %229
  br label %241

241:                                              ; preds = %385, %197
  %242 = phi i32 [ %233, %197 ], [ %386, %385 ]
  %243 = phi i64 [ 0, %197 ], [ %387, %385 ]
  %244 = phi i64 [ 0, %197 ], [ %388, %385 ]
  %245 = phi i32 [ 24, %197 ], [ %312, %385 ]
  %246 = icmp slt i32 %242, 2
  br i1 %246, label %247, label %300

247:                                              ; preds = %241
  br i1 %236, label %248, label %249

248:                                              ; preds = %260, %249, %247
  br label %267

249:                                              ; preds = %247
  %250 = load ptr, ptr %8, align 8, !tbaa !20
  %251 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %250, i64 %5
  %252 = getelementptr inbounds nuw i8, ptr %251, i64 56
  %253 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %252) #6, !srcloc !60
  %254 = icmp ult i64 %253, %238
  br i1 %254, label %255, label %248

255:                                              ; preds = %249
  %256 = getelementptr inbounds nuw i8, ptr %251, i64 8
  %257 = load ptr, ptr %256, align 8, !tbaa !61
  %258 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %257) #6, !srcloc !60
  %259 = icmp ult i64 %258, %238
  br i1 %259, label %261, label %260

260:                                              ; preds = %255
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %252, i64 %258) #6, !srcloc !64
  br label %248

261:                                              ; preds = %255
  %262 = icmp eq i32 %242, 0
  br i1 %262, label %263, label %300

263:                                              ; preds = %261
  %264 = load ptr, ptr %8, align 8, !tbaa !20
  %265 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %264, i64 %5
  %266 = getelementptr inbounds nuw i8, ptr %265, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %266, i64 1) #6, !srcloc !49
  br label %300

267:                                              ; preds = %248, %267
  %268 = phi i32 [ %298, %267 ], [ 0, %248 ]
  %269 = shl i32 %268, 5
  %270 = zext i32 %269 to i64
  %271 = add i64 %229, %270
  %272 = and i64 %271, %239
  %273 = zext nneg i32 %268 to i64
  %274 = mul nuw nsw i64 %273, 4194272
  %275 = add i64 %274, %199
  %276 = sub i64 %4, %275
  %277 = tail call i64 @llvm.umin.i64(i64 %276, i64 4194272)
  %278 = trunc nuw nsw i64 %277 to i32
  %279 = add i64 %275, %193
  %280 = add i64 %275, %194
  %281 = add nsw i32 %278, -1
  %282 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %281, i64 1
  %283 = trunc i64 %280 to i32
  %284 = insertelement <4 x i32> %282, i32 %283, i64 3
  %285 = lshr i64 %280, 32
  %286 = trunc nuw i64 %285 to i32
  %287 = trunc i64 %279 to i32
  %288 = lshr i64 %279, 32
  %289 = trunc nuw i64 %288 to i32
  %290 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %286, i64 0
  %291 = insertelement <4 x i32> %290, i32 %287, i64 1
  %292 = insertelement <4 x i32> %291, i32 %289, i64 2
  %293 = icmp samesign ult i32 %268, %209
  %294 = select i1 %293, <4 x i32> %284, <4 x i32> zeroinitializer
  %295 = select i1 %293, <4 x i32> %292, <4 x i32> zeroinitializer
  %296 = getelementptr inbounds nuw i8, ptr %212, i64 %272
  store <4 x i32> %294, ptr %296, align 16, !tbaa !45
  %297 = getelementptr inbounds nuw i8, ptr %296, i64 16
  store <4 x i32> %295, ptr %297, align 16, !tbaa !45
  %298 = add nuw nsw i32 %268, 1
  %299 = icmp eq i32 %298, %204
  br i1 %299, label %300, label %267, !llvm.loop !65

300:                                              ; preds = %267, %263, %261, %241
  %301 = phi i32 [ %242, %241 ], [ 1, %261 ], [ 1, %263 ], [ 2, %267 ]
  %302 = icmp eq i32 %301, 2
  br i1 %302, label %303, label %308

303:                                              ; preds = %300
  br i1 %240, label %307, label %304

304:                                              ; preds = %303
  %305 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %220) #6, !srcloc !57
  %306 = icmp eq i64 %305, %229
  br i1 %306, label %307, label %308

307:                                              ; preds = %304, %303
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %214, i64 %232) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %220, i64 %232) #6, !srcloc !67
  br label %308

308:                                              ; preds = %307, %304, %300
  %309 = phi i32 [ 3, %307 ], [ %301, %300 ], [ 2, %304 ]
  %310 = icmp samesign ugt i32 %309, 2
  br i1 %310, label %389, label %311

311:                                              ; preds = %308
  %312 = add i32 %245, 1
  %313 = and i32 %312, 31
  %314 = icmp eq i32 %313, 0
  br i1 %314, label %315, label %385

315:                                              ; preds = %311
  %316 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %317 = icmp eq i64 %244, 0
  br i1 %317, label %341, label %318

318:                                              ; preds = %315
  %319 = icmp eq i32 %309, 1
  br i1 %319, label %320, label %334

320:                                              ; preds = %318
  %321 = load ptr, ptr %8, align 8, !tbaa !20
  %322 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %321, i64 %5
  %323 = getelementptr inbounds nuw i8, ptr %322, i64 27944
  %324 = getelementptr inbounds nuw i8, ptr %322, i64 27952
  %325 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %324) #6, !srcloc !57
  %326 = add i64 %325, 2000
  %327 = icmp ugt i64 %316, %326
  br i1 %327, label %328, label %334

328:                                              ; preds = %320
  %329 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %324, i64 %325, i64 %316) #6, !srcloc !68
  %330 = icmp eq i64 %329, %325
  br i1 %330, label %331, label %334

331:                                              ; preds = %328
  %332 = tail call i64 @llvm.umax.i64(i64 %244, i64 %325)
  %333 = sub i64 %316, %332
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %323, i64 %333) #6, !srcloc !49
  br label %334

334:                                              ; preds = %331, %328, %320, %318
  %335 = load ptr, ptr %8, align 8, !tbaa !20
  %336 = getelementptr inbounds nuw i8, ptr %335, i64 238888
  %337 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %336, i64 %5
  %338 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %337) #6, !srcloc !57
  %339 = icmp eq i64 %338, 0
  %340 = select i1 %339, i32 %309, i32 4
  br label %341

341:                                              ; preds = %334, %315
  %342 = phi i32 [ %309, %315 ], [ %340, %334 ]
  %343 = phi i64 [ %316, %315 ], [ %244, %334 ]
  %344 = and i32 %312, 992
  %345 = icmp eq i32 %344, 0
  br i1 %345, label %346, label %385

346:                                              ; preds = %341
  %347 = sub i64 %316, %343
  %348 = load ptr, ptr %195, align 8, !tbaa !69
  %349 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %348) #6, !srcloc !33
  %350 = icmp eq i32 %349, 0
  br i1 %350, label %351, label %382

351:                                              ; preds = %346
  %352 = icmp ult i64 %347, 50000000
  br i1 %352, label %353, label %355

353:                                              ; preds = %351
  %354 = icmp ugt i64 %347, %234
  br label %382

355:                                              ; preds = %351
  %356 = load ptr, ptr %196, align 8, !tbaa !70
  %357 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %356) #6, !srcloc !57
  %358 = icmp eq i64 %243, 0
  %359 = select i1 %358, i64 %357, i64 %243
  %360 = getelementptr inbounds nuw i8, ptr %356, i64 24
  %361 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %360) #6, !srcloc !57
  %362 = icmp ugt i64 %359, %361
  br i1 %362, label %365, label %363

363:                                              ; preds = %355
  %364 = getelementptr inbounds nuw i8, ptr %356, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %364, i64 1) #6, !srcloc !64
  br label %365

365:                                              ; preds = %363, %355
  %366 = sub i64 %357, %359
  %367 = add i64 %366, 125000000
  %368 = tail call i64 @llvm.umin.i64(i64 %347, i64 %367)
  %369 = icmp ugt i64 %368, %234
  %370 = lshr i64 %347, 5
  %371 = icmp ugt i64 %370, %234
  %372 = or i1 %371, %369
  br i1 %372, label %382, label %373

373:                                              ; preds = %365
  %374 = getelementptr inbounds nuw i8, ptr %356, i64 16
  %375 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %374) #6, !srcloc !57
  %376 = icmp eq i64 %375, 0
  br i1 %376, label %377, label %382

377:                                              ; preds = %373
  %378 = icmp ugt i64 %366, 199999999
  br i1 %378, label %379, label %382

379:                                              ; preds = %377
  %380 = getelementptr inbounds nuw i8, ptr %356, i64 8
  %381 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %380) #6, !srcloc !57
  br label %382

382:                                              ; preds = %379, %377, %373, %365, %353, %346
  %383 = phi i64 [ %243, %353 ], [ %359, %365 ], [ %359, %379 ], [ %359, %377 ], [ %359, %373 ], [ %243, %346 ]
  %384 = phi i1 [ %354, %353 ], [ true, %365 ], [ false, %379 ], [ false, %377 ], [ true, %373 ], [ true, %346 ]
  br i1 %384, label %389, label %385

385:                                              ; preds = %382, %341, %311
  %386 = phi i32 [ %342, %382 ], [ %342, %341 ], [ %309, %311 ]
  %387 = phi i64 [ %383, %382 ], [ %243, %341 ], [ %243, %311 ]
  %388 = phi i64 [ %343, %382 ], [ %343, %341 ], [ %244, %311 ]
  br label %241, !llvm.loop !71

389:                                              ; preds = %382, %308
  %390 = phi i32 [ %309, %308 ], [ %342, %382 ]
  %391 = icmp eq i32 %390, 3
  br i1 %391, label %396, label %392

392:                                              ; preds = %389
  %393 = load ptr, ptr %8, align 8, !tbaa !20
  %394 = getelementptr inbounds nuw i8, ptr %393, i64 238888
  %395 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %394, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %395, i64 %231) #6, !srcloc !49
  br label %396

396:                                              ; preds = %392, %389
  %397 = phi i64 [ 0, %392 ], [ %232, %389 ]
  %398 = icmp eq i64 %397, 0
  br i1 %398, label %418, label %399

399:                                              ; preds = %396
  %400 = load ptr, ptr %8, align 8, !tbaa !20
  %401 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %400, i64 %5
  %402 = getelementptr inbounds nuw i8, ptr %401, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %402, i64 %227) #6, !srcloc !49
  %403 = load ptr, ptr %8, align 8, !tbaa !20
  %404 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %403, i64 %5
  %405 = getelementptr inbounds nuw i8, ptr %404, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %405, i64 %206) #6, !srcloc !49
  %406 = add i64 %199, 134216704
  %407 = icmp ult i64 %406, %4
  %408 = add i64 %198, -134216704
  br i1 %407, label %197, label %409, !llvm.loop !72

409:                                              ; preds = %399
  %410 = load i32, ptr %80, align 4, !tbaa !18
  %411 = sub i32 %71, %410
  %412 = load i32, ptr %88, align 8, !tbaa !19
  %413 = icmp ult i32 %411, %412
  br i1 %413, label %418, label %414

414:                                              ; preds = %409
  %415 = load ptr, ptr %8, align 8, !tbaa !20
  %416 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %415, i64 %5
  %417 = getelementptr inbounds nuw i8, ptr %416, i64 238896
  tail call void asm sideeffect "red.release.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %417, i64 1) #6, !srcloc !92
  br label %418

418:                                              ; preds = %396, %183, %409, %414
  %419 = phi i1 [ false, %183 ], [ true, %409 ], [ true, %414 ], [ false, %396 ]
  br i1 %419, label %452, label %420

420:                                              ; preds = %418
  %421 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %422 = load ptr, ptr %421, align 8, !tbaa !22
  %423 = getelementptr inbounds nuw i8, ptr %422, i64 4
  %424 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %423) #6, !srcloc !23
  %425 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %426 = load ptr, ptr %425, align 8, !tbaa !24
  %427 = add i32 %424, 1
  %428 = cmpxchg ptr %426, i32 %424, i32 %427 seq_cst seq_cst, align 4
  %429 = extractvalue { i32, i1 } %428, 1
  br i1 %429, label %430, label %435

430:                                              ; preds = %420
  %431 = getelementptr inbounds nuw i8, ptr %422, i64 12
  store i32 2, ptr %431, align 4, !tbaa !25
  %432 = getelementptr inbounds nuw i8, ptr %422, i64 16
  store i32 %71, ptr %432, align 8, !tbaa !40
  %433 = getelementptr inbounds nuw i8, ptr %422, i64 20
  store i32 0, ptr %433, align 4, !tbaa !41
  %434 = getelementptr inbounds nuw i8, ptr %422, i64 24
  store i64 0, ptr %434, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %422, i32 %427) #6, !srcloc !29
  br label %437

435:                                              ; preds = %420
  %436 = getelementptr inbounds nuw i8, ptr %422, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %436, i32 1) #6, !srcloc !30
  br label %437

437:                                              ; preds = %435, %430
  %438 = getelementptr inbounds nuw i8, ptr %422, i64 48
  %439 = load i32, ptr %438, align 8, !tbaa !31
  %440 = icmp eq i32 %439, 0
  br i1 %440, label %452, label %441

441:                                              ; preds = %437
  %442 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %443 = getelementptr inbounds nuw i8, ptr %422, i64 52
  br label %444

444:                                              ; preds = %447, %441
  %445 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %443) #6, !srcloc !33
  %446 = icmp eq i32 %445, 0
  br i1 %446, label %447, label %451

447:                                              ; preds = %444
  %448 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %449 = sub i64 %448, %442
  %450 = icmp ult i64 %449, 5000000000
  br i1 %450, label %444, label %451, !llvm.loop !34

451:                                              ; preds = %447, %444
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %452

452:                                              ; preds = %437, %451, %418
  %453 = zext i1 %419 to i32
  br label %454

454:                                              ; preds = %452, %177
  %455 = phi i32 [ %453, %452 ], [ 1, %177 ]
  %456 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %455, i32 0, i32 31)
  %457 = zext i32 %456 to i64
  %458 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %459 = zext i32 %458 to i64
  %460 = shl nuw i64 %459, 32
  %461 = or disjoint i64 %460, %457
  %462 = zext nneg i32 %9 to i64
  br label %463

463:                                              ; preds = %454, %463
  %464 = phi i64 [ %461, %454 ], [ %480, %463 ]
  %465 = phi i32 [ 0, %454 ], [ %479, %463 ]
  %466 = phi i64 [ 0, %454 ], [ %478, %463 ]
  %467 = and i64 %464, 15
  %468 = icmp ult i64 %464, 16
  %469 = select i1 %468, i64 0, i64 16
  %470 = or disjoint i64 %469, %467
  %471 = icmp samesign ugt i64 %470, %462
  %472 = zext i1 %471 to i32
  %473 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %472) #6, !srcloc !73
  %474 = and i32 %473, 15
  %475 = zext nneg i32 %474 to i64
  %476 = zext nneg i32 %465 to i64
  %477 = shl i64 %475, %476
  %478 = or i64 %477, %466
  %479 = add i32 %465, 4
  %480 = lshr i64 %464, 4
  %481 = icmp ugt i32 %473, 15
  br i1 %481, label %463, label %482, !llvm.loop !74

482:                                              ; preds = %463
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %483 = icmp ne i64 %478, 0
  br label %1391

484:                                              ; preds = %173, %101, %105
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %485 = load i32, ptr %80, align 4, !tbaa !18
  %486 = sub i32 %71, %485
  %487 = load i32, ptr %88, align 8, !tbaa !19
  %488 = icmp ult i32 %486, %487
  br i1 %488, label %489, label %606

489:                                              ; preds = %484
  %490 = ptrtoint ptr %68 to i64
  %491 = ptrtoint ptr %100 to i64
  %492 = xor i64 %491, %490
  %493 = and i64 %492, 15
  %494 = icmp eq i64 %493, 0
  %495 = and i64 %492, 3
  %496 = icmp eq i64 %495, 0
  %497 = select i1 %496, i64 4, i64 1
  %498 = select i1 %494, i64 16, i64 %497
  %499 = icmp eq i64 %498, 1
  %500 = sub i64 0, %490
  %501 = add nsw i64 %498, -1
  %502 = and i64 %501, %500
  %503 = tail call i64 @llvm.umin.i64(i64 %4, i64 %502)
  %504 = select i1 %499, i64 %4, i64 %503
  %505 = sub i64 %4, %504
  %506 = sub nsw i64 0, %498
  %507 = and i64 %505, %506
  %508 = getelementptr inbounds nuw i8, ptr %68, i64 %504
  %509 = getelementptr inbounds nuw i8, ptr %100, i64 %504
  %510 = zext nneg i32 %9 to i64
  br i1 %494, label %511, label %559

511:                                              ; preds = %489
  %512 = lshr i64 %507, 4
  %513 = icmp samesign ugt i64 %512, %510
  br i1 %513, label %514, label %582

514:                                              ; preds = %511
  %515 = shl i64 %0, 2
  %516 = and i64 %515, 4294967292
  %517 = and i64 %0, 4294967295
  %518 = shl i64 %0, 1
  %519 = and i64 %518, 4294967294
  %520 = mul i64 %0, 3
  %521 = and i64 %520, 4294967295
  br label %522

522:                                              ; preds = %514, %556
  %523 = phi i64 [ %510, %514 ], [ %557, %556 ]
  %524 = getelementptr inbounds nuw <4 x i32>, ptr %509, i64 %523
  %525 = load <4 x i32>, ptr %524, align 16, !tbaa !45
  %526 = add nuw nsw i64 %523, %517
  %527 = icmp samesign ult i64 %526, %512
  br i1 %527, label %528, label %531

528:                                              ; preds = %522
  %529 = getelementptr inbounds nuw <4 x i32>, ptr %509, i64 %526
  %530 = load <4 x i32>, ptr %529, align 16, !tbaa !45
  br label %531

531:                                              ; preds = %528, %522
  %532 = phi <4 x i32> [ %530, %528 ], [ zeroinitializer, %522 ]
  %533 = add nuw nsw i64 %523, %519
  %534 = icmp samesign ult i64 %533, %512
  br i1 %534, label %535, label %538

535:                                              ; preds = %531
  %536 = getelementptr inbounds nuw <4 x i32>, ptr %509, i64 %533
  %537 = load <4 x i32>, ptr %536, align 16, !tbaa !45
  br label %538

538:                                              ; preds = %535, %531
  %539 = phi <4 x i32> [ %537, %535 ], [ zeroinitializer, %531 ]
  %540 = add nuw nsw i64 %523, %521
  %541 = icmp samesign ult i64 %540, %512
  br i1 %541, label %542, label %545

542:                                              ; preds = %538
  %543 = getelementptr inbounds nuw <4 x i32>, ptr %509, i64 %540
  %544 = load <4 x i32>, ptr %543, align 16, !tbaa !45
  br label %545

545:                                              ; preds = %538, %542
  %546 = phi <4 x i32> [ %544, %542 ], [ zeroinitializer, %538 ]
  %547 = getelementptr inbounds nuw <4 x i32>, ptr %508, i64 %523
  store <4 x i32> %525, ptr %547, align 16, !tbaa !45
  br i1 %527, label %548, label %550

548:                                              ; preds = %545
  %549 = getelementptr inbounds nuw <4 x i32>, ptr %508, i64 %526
  store <4 x i32> %532, ptr %549, align 16, !tbaa !45
  br label %550

550:                                              ; preds = %548, %545
  br i1 %534, label %551, label %553

551:                                              ; preds = %550
  %552 = getelementptr inbounds nuw <4 x i32>, ptr %508, i64 %533
  store <4 x i32> %539, ptr %552, align 16, !tbaa !45
  br label %553

553:                                              ; preds = %551, %550
  br i1 %541, label %554, label %556

554:                                              ; preds = %553
  %555 = getelementptr inbounds nuw <4 x i32>, ptr %508, i64 %540
  store <4 x i32> %546, ptr %555, align 16, !tbaa !45
  br label %556

556:                                              ; preds = %554, %553
  %557 = add nuw nsw i64 %523, %516
  %558 = icmp samesign ult i64 %557, %512
  br i1 %558, label %522, label %582, !llvm.loop !46

559:                                              ; preds = %489
  %560 = lshr i64 %507, 2
  %561 = icmp samesign ugt i64 %560, %510
  br i1 %561, label %562, label %582

562:                                              ; preds = %559
  %563 = shl i64 %0, 1
  %564 = and i64 %563, 4294967294
  %565 = and i64 %0, 4294967295
  br label %566

566:                                              ; preds = %562, %576
  %567 = phi i64 [ %510, %562 ], [ %580, %576 ]
  %568 = getelementptr inbounds nuw i32, ptr %509, i64 %567
  %569 = load i32, ptr %568, align 4, !tbaa !3
  %570 = add nuw nsw i64 %567, %565
  %571 = icmp samesign ult i64 %570, %560
  br i1 %571, label %572, label %576

572:                                              ; preds = %566
  %573 = getelementptr inbounds nuw i32, ptr %509, i64 %570
  %574 = load i32, ptr %573, align 4, !tbaa !3
  %575 = getelementptr inbounds nuw i32, ptr %508, i64 %567
  store i32 %569, ptr %575, align 4, !tbaa !3
  br label %576

576:                                              ; preds = %566, %572
  %577 = phi i64 [ %570, %572 ], [ %567, %566 ]
  %578 = phi i32 [ %574, %572 ], [ %569, %566 ]
  %579 = getelementptr inbounds nuw i32, ptr %508, i64 %577
  store i32 %578, ptr %579, align 4, !tbaa !3
  %580 = add nuw nsw i64 %567, %564
  %581 = icmp samesign ult i64 %580, %560
  br i1 %581, label %566, label %582, !llvm.loop !47

582:                                              ; preds = %576, %556, %559, %511
  %583 = sub i64 %4, %507
  %584 = icmp ugt i64 %583, %510
  br i1 %584, label %585, label %597

585:                                              ; preds = %582
  %586 = and i64 %0, 4294967295
  br label %587

587:                                              ; preds = %585, %587
  %588 = phi i64 [ %510, %585 ], [ %595, %587 ]
  %589 = icmp ult i64 %588, %504
  %590 = select i1 %589, i64 0, i64 %507
  %591 = add i64 %590, %588
  %592 = getelementptr inbounds nuw i8, ptr %100, i64 %591
  %593 = load i8, ptr %592, align 1, !tbaa !45
  %594 = getelementptr inbounds nuw i8, ptr %68, i64 %591
  store i8 %593, ptr %594, align 1, !tbaa !45
  %595 = add i64 %588, %586
  %596 = icmp ult i64 %595, %583
  br i1 %596, label %587, label %597, !llvm.loop !48

597:                                              ; preds = %587, %582
  br i1 %10, label %605, label %598

598:                                              ; preds = %597
  %599 = load ptr, ptr %8, align 8, !tbaa !20
  %600 = getelementptr inbounds nuw i8, ptr %599, i64 16384
  %601 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %600, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %601, i64 1) #6, !srcloc !49
  %602 = load ptr, ptr %8, align 8, !tbaa !20
  %603 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %602, i64 %5
  %604 = getelementptr inbounds nuw i8, ptr %603, i64 16392
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %604, i64 %4) #6, !srcloc !49
  br label %605

605:                                              ; preds = %598, %597
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br label %1391

606:                                              ; preds = %484
  %607 = zext nneg i32 %9 to i64
  %608 = getelementptr inbounds nuw i8, ptr %8, i64 100
  %609 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %610 = getelementptr inbounds nuw i8, ptr %8, i64 872
  %611 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %612 = getelementptr inbounds nuw i8, ptr %8, i64 8
  %613 = shl i64 %0, 1
  %614 = and i64 %613, 4294967294
  %615 = and i64 %0, 4294967295
  %616 = shl i64 %0, 2
  %617 = and i64 %616, 4294967292
  %618 = mul i64 %0, 3
  %619 = and i64 %618, 4294967295
  br label %620

620:                                              ; preds = %1353, %606
  %621 = phi i64 [ 0, %606 ], [ %1356, %1353 ]
  %622 = icmp uge i64 %621, %4
  br i1 %622, label %1357, label %623

623:                                              ; preds = %620
  %624 = sub nuw i64 %4, %621
  %625 = load i32, ptr %608, align 4, !tbaa !75
  %626 = zext i32 %625 to i64
  %627 = tail call i64 @llvm.umin.i64(i64 %624, i64 %626)
  %628 = getelementptr inbounds nuw i8, ptr %68, i64 %621
  %629 = getelementptr inbounds nuw i8, ptr %100, i64 %621
  br i1 %10, label %817, label %630

630:                                              ; preds = %623
  %631 = load i32, ptr %80, align 4, !tbaa !18
  %632 = sub i32 %71, %631
  %633 = load i32, ptr %88, align 8, !tbaa !19
  %634 = icmp ult i32 %632, %633
  %635 = load ptr, ptr %8, align 8, !tbaa !20
  %636 = getelementptr inbounds nuw i8, ptr %635, i64 25088
  %637 = getelementptr inbounds nuw i8, ptr %635, i64 38168
  %638 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %637, i64 %5
  %639 = select i1 %634, ptr %636, ptr %638
  %640 = getelementptr inbounds nuw i8, ptr %639, i64 768
  %641 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %640, i64 1) #6, !srcloc !58
  %642 = load i32, ptr %80, align 4, !tbaa !18
  %643 = sub i32 %71, %642
  %644 = load i32, ptr %88, align 8, !tbaa !19
  %645 = icmp ult i32 %643, %644
  %646 = load ptr, ptr %8, align 8, !tbaa !20
  %647 = getelementptr inbounds nuw i8, ptr %646, i64 25088
  %648 = getelementptr inbounds nuw i8, ptr %646, i64 38168
  %649 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %648, i64 %5
  %650 = select i1 %645, ptr %647, ptr %649
  %651 = and i64 %641, 31
  %652 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %650, i64 %651
  %653 = lshr i64 %641, 5
  br label %654

654:                                              ; preds = %700, %630
  %655 = phi i64 [ 0, %630 ], [ %701, %700 ]
  %656 = phi i64 [ 0, %630 ], [ %702, %700 ]
  %657 = phi i32 [ 24, %630 ], [ %661, %700 ]
  %658 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %652) #6, !srcloc !60
  %659 = icmp eq i64 %658, %653
  br i1 %659, label %703, label %660

660:                                              ; preds = %654
  %661 = add i32 %657, 1
  %662 = and i32 %661, 31
  %663 = icmp eq i32 %662, 0
  br i1 %663, label %664, label %700

664:                                              ; preds = %660
  %665 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %666 = icmp eq i64 %656, 0
  %667 = select i1 %666, i64 %665, i64 %656
  %668 = and i32 %661, 992
  %669 = icmp eq i32 %668, 0
  br i1 %669, label %670, label %700

670:                                              ; preds = %664
  %671 = load ptr, ptr %609, align 8, !tbaa !69
  %672 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %671) #6, !srcloc !33
  %673 = icmp eq i32 %672, 0
  br i1 %673, label %674, label %697

674:                                              ; preds = %670
  %675 = sub i64 %665, %667
  %676 = icmp ult i64 %675, 50000000
  br i1 %676, label %697, label %677

677:                                              ; preds = %674
  %678 = load ptr, ptr %610, align 8, !tbaa !70
  %679 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %678) #6, !srcloc !57
  %680 = icmp eq i64 %655, 0
  %681 = select i1 %680, i64 %679, i64 %655
  %682 = getelementptr inbounds nuw i8, ptr %678, i64 24
  %683 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %682) #6, !srcloc !57
  %684 = icmp ugt i64 %681, %683
  br i1 %684, label %687, label %685

685:                                              ; preds = %677
  %686 = getelementptr inbounds nuw i8, ptr %678, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %686, i64 1) #6, !srcloc !64
  br label %687

687:                                              ; preds = %685, %677
  %688 = getelementptr inbounds nuw i8, ptr %678, i64 16
  %689 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %688) #6, !srcloc !57
  %690 = icmp eq i64 %689, 0
  br i1 %690, label %691, label %697

691:                                              ; preds = %687
  %692 = sub i64 %679, %681
  %693 = icmp ugt i64 %692, 199999999
  br i1 %693, label %694, label %697

694:                                              ; preds = %691
  %695 = getelementptr inbounds nuw i8, ptr %678, i64 8
  %696 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %695) #6, !srcloc !57
  br label %697

697:                                              ; preds = %694, %691, %687, %674, %670
  %698 = phi i64 [ %655, %670 ], [ %681, %694 ], [ %681, %691 ], [ %681, %687 ], [ %655, %674 ]
  %699 = phi i1 [ true, %670 ], [ false, %694 ], [ false, %691 ], [ true, %687 ], [ false, %674 ]
  br i1 %699, label %817, label %700

700:                                              ; preds = %697, %664, %660
  %701 = phi i64 [ %698, %697 ], [ %655, %664 ], [ %655, %660 ]
  %702 = phi i64 [ %667, %697 ], [ %667, %664 ], [ %656, %660 ]
  br label %654, !llvm.loop !76

703:                                              ; preds = %654
  %704 = getelementptr inbounds nuw i8, ptr %652, i64 16
  %705 = load i64, ptr %704, align 8, !tbaa !77
  %706 = getelementptr inbounds nuw i8, ptr %652, i64 8
  %707 = load i64, ptr %706, align 8, !tbaa !79
  %708 = load ptr, ptr %8, align 8, !tbaa !20
  %709 = getelementptr inbounds nuw i8, ptr %708, i64 238888
  %710 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %709, i64 %5
  %711 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %710) #6, !srcloc !57
  %712 = icmp eq i64 %711, 0
  br i1 %712, label %713, label %811

713:                                              ; preds = %703
  %714 = icmp eq i64 %707, 0
  br i1 %714, label %817, label %715

715:                                              ; preds = %713
  %716 = load ptr, ptr %8, align 8, !tbaa !20
  %717 = getelementptr inbounds nuw i8, ptr %716, i64 238888
  %718 = and i64 %705, 4294967295
  %719 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %717, i64 %718
  %720 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %719) #6, !srcloc !57
  %721 = icmp eq i64 %720, 0
  br i1 %721, label %722, label %806

722:                                              ; preds = %715
  %723 = load i64, ptr %611, align 8, !tbaa !59
  br label %724

724:                                              ; preds = %803, %722
  %725 = phi i64 [ 0, %722 ], [ %804, %803 ]
  %726 = phi i64 [ 0, %722 ], [ %805, %803 ]
  %727 = phi i32 [ 24, %722 ], [ %740, %803 ]
  %728 = load ptr, ptr %8, align 8, !tbaa !20
  %729 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %728, i64 %718
  %730 = getelementptr inbounds nuw i8, ptr %729, i64 56
  %731 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %730) #6, !srcloc !60
  %732 = icmp ult i64 %731, %707
  br i1 %732, label %733, label %817

733:                                              ; preds = %724
  %734 = getelementptr inbounds nuw i8, ptr %729, i64 8
  %735 = load ptr, ptr %734, align 8, !tbaa !61
  %736 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %735) #6, !srcloc !60
  %737 = icmp ult i64 %736, %707
  br i1 %737, label %739, label %738

738:                                              ; preds = %733
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %730, i64 %736) #6, !srcloc !64
  br label %817

739:                                              ; preds = %733
  %740 = add i32 %727, 1
  %741 = and i32 %740, 31
  %742 = icmp eq i32 %741, 0
  br i1 %742, label %743, label %803

743:                                              ; preds = %739
  %744 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %745 = icmp eq i64 %726, 0
  br i1 %745, label %760, label %746

746:                                              ; preds = %743
  %747 = load ptr, ptr %8, align 8, !tbaa !20
  %748 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %747, i64 %718
  %749 = getelementptr inbounds nuw i8, ptr %748, i64 27944
  %750 = getelementptr inbounds nuw i8, ptr %748, i64 27952
  %751 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %750) #6, !srcloc !57
  %752 = add i64 %751, 2000
  %753 = icmp ugt i64 %744, %752
  br i1 %753, label %754, label %760

754:                                              ; preds = %746
  %755 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %750, i64 %751, i64 %744) #6, !srcloc !68
  %756 = icmp eq i64 %755, %751
  br i1 %756, label %757, label %760

757:                                              ; preds = %754
  %758 = tail call i64 @llvm.umax.i64(i64 %726, i64 %751)
  %759 = sub i64 %744, %758
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %749, i64 %759) #6, !srcloc !49
  br label %760

760:                                              ; preds = %757, %754, %746, %743
  %761 = phi i64 [ %744, %743 ], [ %726, %746 ], [ %726, %754 ], [ %726, %757 ]
  %762 = and i32 %740, 992
  %763 = icmp eq i32 %762, 0
  br i1 %763, label %764, label %803

764:                                              ; preds = %760
  %765 = sub i64 %744, %761
  %766 = load ptr, ptr %609, align 8, !tbaa !69
  %767 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %766) #6, !srcloc !33
  %768 = icmp eq i32 %767, 0
  br i1 %768, label %769, label %800

769:                                              ; preds = %764
  %770 = icmp ult i64 %765, 50000000
  br i1 %770, label %771, label %773

771:                                              ; preds = %769
  %772 = icmp ugt i64 %765, %723
  br label %800

773:                                              ; preds = %769
  %774 = load ptr, ptr %610, align 8, !tbaa !70
  %775 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %774) #6, !srcloc !57
  %776 = icmp eq i64 %725, 0
  %777 = select i1 %776, i64 %775, i64 %725
  %778 = getelementptr inbounds nuw i8, ptr %774, i64 24
  %779 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %778) #6, !srcloc !57
  %780 = icmp ugt i64 %777, %779
  br i1 %780, label %783, label %781

781:                                              ; preds = %773
  %782 = getelementptr inbounds nuw i8, ptr %774, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %782, i64 1) #6, !srcloc !64
  br label %783

783:                                              ; preds = %781, %773
  %784 = sub i64 %775, %777
  %785 = add i64 %784, 125000000
  %786 = tail call i64 @llvm.umin.i64(i64 %765, i64 %785)
  %787 = icmp ugt i64 %786, %723
  %788 = lshr i64 %765, 5
  %789 = icmp ugt i64 %788, %723
  %790 = or i1 %789, %787
  br i1 %790, label %800, label %791

791:                                              ; preds = %783
  %792 = getelementptr inbounds nuw i8, ptr %774, i64 16
  %793 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %792) #6, !srcloc !57
  %794 = icmp eq i64 %793, 0
  br i1 %794, label %795, label %800

795:                                              ; preds = %791
  %796 = icmp ugt i64 %784, 199999999
  br i1 %796, label %797, label %800

797:                                              ; preds = %795
  %798 = getelementptr inbounds nuw i8, ptr %774, i64 8
  %799 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %798) #6, !srcloc !57
  br label %800

800:                                              ; preds = %797, %795, %791, %783, %771, %764
  %801 = phi i64 [ %725, %771 ], [ %777, %783 ], [ %777, %797 ], [ %777, %795 ], [ %777, %791 ], [ %725, %764 ]
  %802 = phi i1 [ %772, %771 ], [ true, %783 ], [ false, %797 ], [ false, %795 ], [ true, %791 ], [ true, %764 ]
  br i1 %802, label %806, label %803

803:                                              ; preds = %800, %760, %739
  %804 = phi i64 [ %801, %800 ], [ %725, %760 ], [ %725, %739 ]
  %805 = phi i64 [ %761, %800 ], [ %761, %760 ], [ %726, %739 ]
  br label %724, !llvm.loop !80

806:                                              ; preds = %800, %715
  %807 = load ptr, ptr %8, align 8, !tbaa !20
  %808 = getelementptr inbounds nuw i8, ptr %807, i64 238888
  %809 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %808, i64 %718
  %810 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %809, i64 1) #6, !srcloc !81
  br label %811

811:                                              ; preds = %806, %703
  %812 = load ptr, ptr %8, align 8, !tbaa !20
  %813 = getelementptr inbounds nuw i8, ptr %812, i64 238888
  %814 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %813, i64 %5
  %815 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %814, i64 1) #6, !srcloc !81
  %816 = add nuw nsw i64 %653, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %652, i64 %816) #6, !srcloc !67
  br label %817

817:                                              ; preds = %697, %724, %811, %738, %713, %623
  %818 = phi i64 [ 0, %623 ], [ %641, %738 ], [ -1, %811 ], [ %641, %713 ], [ %641, %724 ], [ -1, %697 ]
  %819 = trunc i64 %818 to i32
  %820 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %819, i32 0, i32 31)
  %821 = zext i32 %820 to i64
  %822 = lshr i64 %818, 32
  %823 = trunc nuw i64 %822 to i32
  %824 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %823, i32 0, i32 31)
  %825 = zext i32 %824 to i64
  %826 = shl nuw i64 %825, 32
  %827 = or disjoint i64 %826, %821
  br label %828

828:                                              ; preds = %828, %817
  %829 = phi i64 [ %827, %817 ], [ %845, %828 ]
  %830 = phi i32 [ 0, %817 ], [ %844, %828 ]
  %831 = phi i64 [ 0, %817 ], [ %843, %828 ]
  %832 = and i64 %829, 15
  %833 = icmp ult i64 %829, 16
  %834 = select i1 %833, i64 0, i64 16
  %835 = or disjoint i64 %834, %832
  %836 = icmp samesign ugt i64 %835, %607
  %837 = zext i1 %836 to i32
  %838 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %837) #6, !srcloc !73
  %839 = and i32 %838, 15
  %840 = zext nneg i32 %839 to i64
  %841 = zext nneg i32 %830 to i64
  %842 = shl i64 %840, %841
  %843 = or i64 %842, %831
  %844 = add i32 %830, 4
  %845 = lshr i64 %829, 4
  %846 = icmp ugt i32 %838, 15
  br i1 %846, label %828, label %847, !llvm.loop !74

847:                                              ; preds = %828
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %848 = icmp eq i64 %843, -1
  br i1 %848, label %1357, label %849

849:                                              ; preds = %847
  br i1 %10, label %1090, label %850

850:                                              ; preds = %849
  %851 = load i32, ptr %80, align 4, !tbaa !18
  %852 = sub i32 %71, %851
  %853 = load i32, ptr %88, align 8, !tbaa !19
  %854 = icmp ult i32 %852, %853
  br i1 %854, label %855, label %857

855:                                              ; preds = %850
  %856 = load ptr, ptr %612, align 8, !tbaa !82
  br label %864

857:                                              ; preds = %850
  %858 = load ptr, ptr %8, align 8, !tbaa !20
  %859 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %858, i64 %5
  %860 = load ptr, ptr %859, align 8, !tbaa !83
  %861 = getelementptr inbounds nuw i8, ptr %859, i64 32
  %862 = load i64, ptr %861, align 8, !tbaa !84
  %863 = getelementptr inbounds nuw i8, ptr %860, i64 %862
  br label %864

864:                                              ; preds = %857, %855
  %865 = phi ptr [ %856, %855 ], [ %863, %857 ]
  %866 = and i64 %843, 31
  br i1 %854, label %870, label %867

867:                                              ; preds = %864
  %868 = load i32, ptr %608, align 4, !tbaa !75
  %869 = zext i32 %868 to i64
  br label %870

870:                                              ; preds = %867, %864
  %871 = phi i64 [ %869, %867 ], [ 1048576, %864 ]
  %872 = icmp eq i64 %627, 0
  br i1 %872, label %1090, label %873

873:                                              ; preds = %870
  %874 = mul nuw nsw i64 %871, %866
  %875 = getelementptr inbounds nuw i8, ptr %865, i64 %874
  %876 = ptrtoint ptr %875 to i64
  %877 = ptrtoint ptr %629 to i64
  br label %878

878:                                              ; preds = %1080, %873
  %879 = phi i64 [ %627, %873 ], [ %1089, %1080 ]
  %880 = phi i64 [ 0, %873 ], [ %1087, %1080 ]
  %881 = tail call i64 @llvm.umin.i64(i64 %879, i64 134216704)
  %882 = trunc nuw nsw i64 %881 to i32
  %883 = add nuw nsw i32 %882, 4194271
  %884 = udiv i32 %883, 4194272
  %885 = tail call i32 @llvm.umax.i32(i32 %884, i32 1)
  %886 = sub nuw nsw i64 %627, %880
  %887 = tail call i64 @llvm.umin.i64(i64 %886, i64 134216704)
  %888 = trunc nuw nsw i64 %887 to i32
  %889 = add nuw nsw i32 %888, 4194271
  %890 = udiv i32 %889, 4194272
  %891 = load ptr, ptr %8, align 8, !tbaa !20
  %892 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %891, i64 %5
  %893 = load ptr, ptr %892, align 8, !tbaa !39
  %894 = getelementptr inbounds nuw i8, ptr %892, i64 24
  %895 = load ptr, ptr %894, align 8, !tbaa !55
  %896 = getelementptr inbounds nuw i8, ptr %892, i64 32
  %897 = load i64, ptr %896, align 8, !tbaa !21
  %898 = getelementptr inbounds nuw i8, ptr %892, i64 40
  %899 = getelementptr inbounds nuw i8, ptr %892, i64 56
  %900 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %899) #6, !srcloc !57
  %901 = getelementptr inbounds nuw i8, ptr %892, i64 48
  %902 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %901) #6, !srcloc !57
  %903 = load ptr, ptr %8, align 8, !tbaa !20
  %904 = getelementptr inbounds nuw i8, ptr %903, i64 238888
  %905 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %904, i64 %5
  %906 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %905) #6, !srcloc !57
  %907 = icmp eq i64 %906, 0
  %908 = zext nneg i32 %890 to i64
  %909 = shl nuw nsw i64 %908, 5
  %910 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %898, i64 %909) #6, !srcloc !58
  %911 = shl nuw nsw i32 %890, 5
  %912 = zext nneg i32 %911 to i64
  %913 = add i64 %910, %912
  %914 = select i1 %907, i32 0, i32 4
  %915 = load i64, ptr %611, align 8, !tbaa !59
  %916 = sub i64 %913, %900
  %917 = icmp ult i64 %916, %897
  %918 = sub i64 %913, %897
  %919 = add i64 %918, 32
  %920 = add i64 %897, -1
  %921 = icmp eq i64 %902, %910
  br label %922

922:                                              ; preds = %1066, %878
  %923 = phi i32 [ %914, %878 ], [ %1067, %1066 ]
  %924 = phi i64 [ 0, %878 ], [ %1068, %1066 ]
  %925 = phi i64 [ 0, %878 ], [ %1069, %1066 ]
  %926 = phi i32 [ 24, %878 ], [ %993, %1066 ]
  %927 = icmp slt i32 %923, 2
  br i1 %927, label %928, label %981

928:                                              ; preds = %922
  br i1 %917, label %929, label %930

929:                                              ; preds = %941, %930, %928
  br label %948

930:                                              ; preds = %928
  %931 = load ptr, ptr %8, align 8, !tbaa !20
  %932 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %931, i64 %5
  %933 = getelementptr inbounds nuw i8, ptr %932, i64 56
  %934 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %933) #6, !srcloc !60
  %935 = icmp ult i64 %934, %919
  br i1 %935, label %936, label %929

936:                                              ; preds = %930
  %937 = getelementptr inbounds nuw i8, ptr %932, i64 8
  %938 = load ptr, ptr %937, align 8, !tbaa !61
  %939 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %938) #6, !srcloc !60
  %940 = icmp ult i64 %939, %919
  br i1 %940, label %942, label %941

941:                                              ; preds = %936
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %933, i64 %939) #6, !srcloc !64
  br label %929

942:                                              ; preds = %936
  %943 = icmp eq i32 %923, 0
  br i1 %943, label %944, label %981

944:                                              ; preds = %942
  %945 = load ptr, ptr %8, align 8, !tbaa !20
  %946 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %945, i64 %5
  %947 = getelementptr inbounds nuw i8, ptr %946, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %947, i64 1) #6, !srcloc !49
  br label %981

948:                                              ; preds = %929, %948
  %949 = phi i32 [ %979, %948 ], [ 0, %929 ]
  %950 = shl i32 %949, 5
  %951 = zext i32 %950 to i64
  %952 = add i64 %910, %951
  %953 = and i64 %952, %920
  %954 = zext nneg i32 %949 to i64
  %955 = mul nuw nsw i64 %954, 4194272
  %956 = add nuw nsw i64 %955, %880
  %957 = sub nsw i64 %627, %956
  %958 = tail call i64 @llvm.umin.i64(i64 %957, i64 4194272)
  %959 = trunc nuw nsw i64 %958 to i32
  %960 = add i64 %956, %876
  %961 = add i64 %956, %877
  %962 = add nsw i32 %959, -1
  %963 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %962, i64 1
  %964 = trunc i64 %961 to i32
  %965 = insertelement <4 x i32> %963, i32 %964, i64 3
  %966 = lshr i64 %961, 32
  %967 = trunc nuw i64 %966 to i32
  %968 = trunc i64 %960 to i32
  %969 = lshr i64 %960, 32
  %970 = trunc nuw i64 %969 to i32
  %971 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %967, i64 0
  %972 = insertelement <4 x i32> %971, i32 %968, i64 1
  %973 = insertelement <4 x i32> %972, i32 %970, i64 2
  %974 = icmp samesign ult i32 %949, %890
  %975 = select i1 %974, <4 x i32> %965, <4 x i32> zeroinitializer
  %976 = select i1 %974, <4 x i32> %973, <4 x i32> zeroinitializer
  %977 = getelementptr inbounds nuw i8, ptr %893, i64 %953
  store <4 x i32> %975, ptr %977, align 16, !tbaa !45
  %978 = getelementptr inbounds nuw i8, ptr %977, i64 16
  store <4 x i32> %976, ptr %978, align 16, !tbaa !45
  %979 = add nuw nsw i32 %949, 1
  %980 = icmp eq i32 %979, %885
  br i1 %980, label %981, label %948, !llvm.loop !65

981:                                              ; preds = %948, %944, %942, %922
  %982 = phi i32 [ %923, %922 ], [ 1, %942 ], [ 1, %944 ], [ 2, %948 ]
  %983 = icmp eq i32 %982, 2
  br i1 %983, label %984, label %989

984:                                              ; preds = %981
  br i1 %921, label %988, label %985

985:                                              ; preds = %984
  %986 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %901) #6, !srcloc !57
  %987 = icmp eq i64 %986, %910
  br i1 %987, label %988, label %989

988:                                              ; preds = %985, %984
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %895, i64 %913) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %901, i64 %913) #6, !srcloc !67
  br label %989

989:                                              ; preds = %988, %985, %981
  %990 = phi i32 [ 3, %988 ], [ %982, %981 ], [ 2, %985 ]
  %991 = icmp samesign ugt i32 %990, 2
  br i1 %991, label %1070, label %992

992:                                              ; preds = %989
  %993 = add i32 %926, 1
  %994 = and i32 %993, 31
  %995 = icmp eq i32 %994, 0
  br i1 %995, label %996, label %1066

996:                                              ; preds = %992
  %997 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %998 = icmp eq i64 %925, 0
  br i1 %998, label %1022, label %999

999:                                              ; preds = %996
  %1000 = icmp eq i32 %990, 1
  br i1 %1000, label %1001, label %1015

1001:                                             ; preds = %999
  %1002 = load ptr, ptr %8, align 8, !tbaa !20
  %1003 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1002, i64 %5
  %1004 = getelementptr inbounds nuw i8, ptr %1003, i64 27944
  %1005 = getelementptr inbounds nuw i8, ptr %1003, i64 27952
  %1006 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1005) #6, !srcloc !57
  %1007 = add i64 %1006, 2000
  %1008 = icmp ugt i64 %997, %1007
  br i1 %1008, label %1009, label %1015

1009:                                             ; preds = %1001
  %1010 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1005, i64 %1006, i64 %997) #6, !srcloc !68
  %1011 = icmp eq i64 %1010, %1006
  br i1 %1011, label %1012, label %1015

1012:                                             ; preds = %1009
  %1013 = tail call i64 @llvm.umax.i64(i64 %925, i64 %1006)
  %1014 = sub i64 %997, %1013
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1004, i64 %1014) #6, !srcloc !49
  br label %1015

1015:                                             ; preds = %1012, %1009, %1001, %999
  %1016 = load ptr, ptr %8, align 8, !tbaa !20
  %1017 = getelementptr inbounds nuw i8, ptr %1016, i64 238888
  %1018 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1017, i64 %5
  %1019 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1018) #6, !srcloc !57
  %1020 = icmp eq i64 %1019, 0
  %1021 = select i1 %1020, i32 %990, i32 4
  br label %1022

1022:                                             ; preds = %1015, %996
  %1023 = phi i32 [ %990, %996 ], [ %1021, %1015 ]
  %1024 = phi i64 [ %997, %996 ], [ %925, %1015 ]
  %1025 = and i32 %993, 992
  %1026 = icmp eq i32 %1025, 0
  br i1 %1026, label %1027, label %1066

1027:                                             ; preds = %1022
  %1028 = sub i64 %997, %1024
  %1029 = load ptr, ptr %609, align 8, !tbaa !69
  %1030 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1029) #6, !srcloc !33
  %1031 = icmp eq i32 %1030, 0
  br i1 %1031, label %1032, label %1063

1032:                                             ; preds = %1027
  %1033 = icmp ult i64 %1028, 50000000
  br i1 %1033, label %1034, label %1036

1034:                                             ; preds = %1032
  %1035 = icmp ugt i64 %1028, %915
  br label %1063

1036:                                             ; preds = %1032
  %1037 = load ptr, ptr %610, align 8, !tbaa !70
  %1038 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1037) #6, !srcloc !57
  %1039 = icmp eq i64 %924, 0
  %1040 = select i1 %1039, i64 %1038, i64 %924
  %1041 = getelementptr inbounds nuw i8, ptr %1037, i64 24
  %1042 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1041) #6, !srcloc !57
  %1043 = icmp ugt i64 %1040, %1042
  br i1 %1043, label %1046, label %1044

1044:                                             ; preds = %1036
  %1045 = getelementptr inbounds nuw i8, ptr %1037, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1045, i64 1) #6, !srcloc !64
  br label %1046

1046:                                             ; preds = %1044, %1036
  %1047 = sub i64 %1038, %1040
  %1048 = add i64 %1047, 125000000
  %1049 = tail call i64 @llvm.umin.i64(i64 %1028, i64 %1048)
  %1050 = icmp ugt i64 %1049, %915
  %1051 = lshr i64 %1028, 5
  %1052 = icmp ugt i64 %1051, %915
  %1053 = or i1 %1052, %1050
  br i1 %1053, label %1063, label %1054

1054:                                             ; preds = %1046
  %1055 = getelementptr inbounds nuw i8, ptr %1037, i64 16
  %1056 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1055) #6, !srcloc !57
  %1057 = icmp eq i64 %1056, 0
  br i1 %1057, label %1058, label %1063

1058:                                             ; preds = %1054
  %1059 = icmp ugt i64 %1047, 199999999
  br i1 %1059, label %1060, label %1063

1060:                                             ; preds = %1058
  %1061 = getelementptr inbounds nuw i8, ptr %1037, i64 8
  %1062 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1061) #6, !srcloc !57
  br label %1063

1063:                                             ; preds = %1060, %1058, %1054, %1046, %1034, %1027
  %1064 = phi i64 [ %924, %1034 ], [ %1040, %1046 ], [ %1040, %1060 ], [ %1040, %1058 ], [ %1040, %1054 ], [ %924, %1027 ]
  %1065 = phi i1 [ %1035, %1034 ], [ true, %1046 ], [ false, %1060 ], [ false, %1058 ], [ true, %1054 ], [ true, %1027 ]
  br i1 %1065, label %1070, label %1066

1066:                                             ; preds = %1063, %1022, %992
  %1067 = phi i32 [ %1023, %1063 ], [ %1023, %1022 ], [ %990, %992 ]
  %1068 = phi i64 [ %1064, %1063 ], [ %924, %1022 ], [ %924, %992 ]
  %1069 = phi i64 [ %1024, %1063 ], [ %1024, %1022 ], [ %925, %992 ]
  br label %922, !llvm.loop !71

1070:                                             ; preds = %1063, %989
  %1071 = phi i32 [ %990, %989 ], [ %1023, %1063 ]
  %1072 = icmp eq i32 %1071, 3
  br i1 %1072, label %1077, label %1073

1073:                                             ; preds = %1070
  %1074 = load ptr, ptr %8, align 8, !tbaa !20
  %1075 = getelementptr inbounds nuw i8, ptr %1074, i64 238888
  %1076 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1075, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1076, i64 %912) #6, !srcloc !49
  br label %1077

1077:                                             ; preds = %1073, %1070
  %1078 = phi i64 [ 0, %1073 ], [ %913, %1070 ]
  %1079 = icmp eq i64 %1078, 0
  br i1 %1079, label %1090, label %1080

1080:                                             ; preds = %1077
  %1081 = load ptr, ptr %8, align 8, !tbaa !20
  %1082 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1081, i64 %5
  %1083 = getelementptr inbounds nuw i8, ptr %1082, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1083, i64 %908) #6, !srcloc !49
  %1084 = load ptr, ptr %8, align 8, !tbaa !20
  %1085 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1084, i64 %5
  %1086 = getelementptr inbounds nuw i8, ptr %1085, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1086, i64 %887) #6, !srcloc !49
  %1087 = add nuw nsw i64 %880, 134216704
  %1088 = icmp samesign ult i64 %1087, %627
  %1089 = add nsw i64 %879, -134216704
  br i1 %1088, label %878, label %1090, !llvm.loop !72

1090:                                             ; preds = %1080, %1077, %870, %849
  %1091 = phi i64 [ 0, %849 ], [ 0, %870 ], [ %1078, %1077 ], [ %1078, %1080 ]
  %1092 = icmp eq i64 %1091, 0
  br i1 %1092, label %1191, label %1093

1093:                                             ; preds = %1090
  %1094 = load i64, ptr %611, align 8, !tbaa !59
  br label %1095

1095:                                             ; preds = %1174, %1093
  %1096 = phi i64 [ 0, %1093 ], [ %1175, %1174 ]
  %1097 = phi i64 [ 0, %1093 ], [ %1176, %1174 ]
  %1098 = phi i32 [ 24, %1093 ], [ %1111, %1174 ]
  %1099 = load ptr, ptr %8, align 8, !tbaa !20
  %1100 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1099, i64 %5
  %1101 = getelementptr inbounds nuw i8, ptr %1100, i64 56
  %1102 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1101) #6, !srcloc !60
  %1103 = icmp ult i64 %1102, %1091
  br i1 %1103, label %1104, label %1177

1104:                                             ; preds = %1095
  %1105 = getelementptr inbounds nuw i8, ptr %1100, i64 8
  %1106 = load ptr, ptr %1105, align 8, !tbaa !61
  %1107 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1106) #6, !srcloc !60
  %1108 = icmp ult i64 %1107, %1091
  br i1 %1108, label %1110, label %1109

1109:                                             ; preds = %1104
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1101, i64 %1107) #6, !srcloc !64
  br label %1177

1110:                                             ; preds = %1104
  %1111 = add i32 %1098, 1
  %1112 = and i32 %1111, 31
  %1113 = icmp eq i32 %1112, 0
  br i1 %1113, label %1114, label %1174

1114:                                             ; preds = %1110
  %1115 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1116 = icmp eq i64 %1097, 0
  br i1 %1116, label %1131, label %1117

1117:                                             ; preds = %1114
  %1118 = load ptr, ptr %8, align 8, !tbaa !20
  %1119 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1118, i64 %5
  %1120 = getelementptr inbounds nuw i8, ptr %1119, i64 27944
  %1121 = getelementptr inbounds nuw i8, ptr %1119, i64 27952
  %1122 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1121) #6, !srcloc !57
  %1123 = add i64 %1122, 2000
  %1124 = icmp ugt i64 %1115, %1123
  br i1 %1124, label %1125, label %1131

1125:                                             ; preds = %1117
  %1126 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1121, i64 %1122, i64 %1115) #6, !srcloc !68
  %1127 = icmp eq i64 %1126, %1122
  br i1 %1127, label %1128, label %1131

1128:                                             ; preds = %1125
  %1129 = tail call i64 @llvm.umax.i64(i64 %1097, i64 %1122)
  %1130 = sub i64 %1115, %1129
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1120, i64 %1130) #6, !srcloc !49
  br label %1131

1131:                                             ; preds = %1128, %1125, %1117, %1114
  %1132 = phi i64 [ %1115, %1114 ], [ %1097, %1117 ], [ %1097, %1125 ], [ %1097, %1128 ]
  %1133 = and i32 %1111, 992
  %1134 = icmp eq i32 %1133, 0
  br i1 %1134, label %1135, label %1174

1135:                                             ; preds = %1131
  %1136 = sub i64 %1115, %1132
  %1137 = load ptr, ptr %609, align 8, !tbaa !69
  %1138 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1137) #6, !srcloc !33
  %1139 = icmp eq i32 %1138, 0
  br i1 %1139, label %1140, label %1171

1140:                                             ; preds = %1135
  %1141 = icmp ult i64 %1136, 50000000
  br i1 %1141, label %1142, label %1144

1142:                                             ; preds = %1140
  %1143 = icmp ugt i64 %1136, %1094
  br label %1171

1144:                                             ; preds = %1140
  %1145 = load ptr, ptr %610, align 8, !tbaa !70
  %1146 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1145) #6, !srcloc !57
  %1147 = icmp eq i64 %1096, 0
  %1148 = select i1 %1147, i64 %1146, i64 %1096
  %1149 = getelementptr inbounds nuw i8, ptr %1145, i64 24
  %1150 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1149) #6, !srcloc !57
  %1151 = icmp ugt i64 %1148, %1150
  br i1 %1151, label %1154, label %1152

1152:                                             ; preds = %1144
  %1153 = getelementptr inbounds nuw i8, ptr %1145, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1153, i64 1) #6, !srcloc !64
  br label %1154

1154:                                             ; preds = %1152, %1144
  %1155 = sub i64 %1146, %1148
  %1156 = add i64 %1155, 125000000
  %1157 = tail call i64 @llvm.umin.i64(i64 %1136, i64 %1156)
  %1158 = icmp ugt i64 %1157, %1094
  %1159 = lshr i64 %1136, 5
  %1160 = icmp ugt i64 %1159, %1094
  %1161 = or i1 %1160, %1158
  br i1 %1161, label %1171, label %1162

1162:                                             ; preds = %1154
  %1163 = getelementptr inbounds nuw i8, ptr %1145, i64 16
  %1164 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1163) #6, !srcloc !57
  %1165 = icmp eq i64 %1164, 0
  br i1 %1165, label %1166, label %1171

1166:                                             ; preds = %1162
  %1167 = icmp ugt i64 %1155, 199999999
  br i1 %1167, label %1168, label %1171

1168:                                             ; preds = %1166
  %1169 = getelementptr inbounds nuw i8, ptr %1145, i64 8
  %1170 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1169) #6, !srcloc !57
  br label %1171

1171:                                             ; preds = %1168, %1166, %1162, %1154, %1142, %1135
  %1172 = phi i64 [ %1096, %1142 ], [ %1148, %1154 ], [ %1148, %1168 ], [ %1148, %1166 ], [ %1148, %1162 ], [ %1096, %1135 ]
  %1173 = phi i1 [ %1143, %1142 ], [ true, %1154 ], [ false, %1168 ], [ false, %1166 ], [ true, %1162 ], [ true, %1135 ]
  br i1 %1173, label %1191, label %1174

1174:                                             ; preds = %1171, %1131, %1110
  %1175 = phi i64 [ %1172, %1171 ], [ %1096, %1131 ], [ %1096, %1110 ]
  %1176 = phi i64 [ %1132, %1171 ], [ %1132, %1131 ], [ %1097, %1110 ]
  br label %1095, !llvm.loop !80

1177:                                             ; preds = %1095, %1109
  %1178 = load i32, ptr %80, align 4, !tbaa !18
  %1179 = sub i32 %71, %1178
  %1180 = load i32, ptr %88, align 8, !tbaa !19
  %1181 = icmp ult i32 %1179, %1180
  br i1 %1181, label %1191, label %1182

1182:                                             ; preds = %1177
  %1183 = load ptr, ptr %8, align 8, !tbaa !20
  %1184 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1183, i64 %5
  %1185 = getelementptr inbounds nuw i8, ptr %1184, i64 8
  %1186 = load ptr, ptr %1185, align 8, !tbaa !61
  %1187 = getelementptr inbounds nuw i8, ptr %1186, i64 8
  %1188 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1187) #6, !srcloc !60
  %1189 = icmp eq i64 %1188, 0
  %1190 = zext i1 %1189 to i32
  br label %1191

1191:                                             ; preds = %1171, %1182, %1177, %1090
  %1192 = phi i32 [ %1190, %1182 ], [ 0, %1090 ], [ 1, %1177 ], [ 0, %1171 ]
  %1193 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1192, i32 0, i32 31)
  %1194 = zext i32 %1193 to i64
  %1195 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %1196 = zext i32 %1195 to i64
  %1197 = shl nuw i64 %1196, 32
  %1198 = or disjoint i64 %1197, %1194
  br label %1199

1199:                                             ; preds = %1199, %1191
  %1200 = phi i64 [ %1198, %1191 ], [ %1216, %1199 ]
  %1201 = phi i32 [ 0, %1191 ], [ %1215, %1199 ]
  %1202 = phi i64 [ 0, %1191 ], [ %1214, %1199 ]
  %1203 = and i64 %1200, 15
  %1204 = icmp ult i64 %1200, 16
  %1205 = select i1 %1204, i64 0, i64 16
  %1206 = or disjoint i64 %1205, %1203
  %1207 = icmp samesign ugt i64 %1206, %607
  %1208 = zext i1 %1207 to i32
  %1209 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1208) #6, !srcloc !73
  %1210 = and i32 %1209, 15
  %1211 = zext nneg i32 %1210 to i64
  %1212 = zext nneg i32 %1201 to i64
  %1213 = shl i64 %1211, %1212
  %1214 = or i64 %1213, %1202
  %1215 = add i32 %1201, 4
  %1216 = lshr i64 %1200, 4
  %1217 = icmp ugt i32 %1209, 15
  br i1 %1217, label %1199, label %1218, !llvm.loop !74

1218:                                             ; preds = %1199
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1219 = icmp eq i64 %1214, 0
  br i1 %1219, label %1336, label %1220

1220:                                             ; preds = %1218
  %1221 = load i32, ptr %80, align 4, !tbaa !18
  %1222 = sub i32 %71, %1221
  %1223 = load i32, ptr %88, align 8, !tbaa !19
  %1224 = icmp ult i32 %1222, %1223
  br i1 %1224, label %1225, label %1227

1225:                                             ; preds = %1220
  %1226 = load ptr, ptr %612, align 8, !tbaa !82
  br label %1234

1227:                                             ; preds = %1220
  %1228 = load ptr, ptr %8, align 8, !tbaa !20
  %1229 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1228, i64 %5
  %1230 = load ptr, ptr %1229, align 8, !tbaa !83
  %1231 = getelementptr inbounds nuw i8, ptr %1229, i64 32
  %1232 = load i64, ptr %1231, align 8, !tbaa !84
  %1233 = getelementptr inbounds nuw i8, ptr %1230, i64 %1232
  br label %1234

1234:                                             ; preds = %1227, %1225
  %1235 = phi ptr [ %1226, %1225 ], [ %1233, %1227 ]
  %1236 = and i64 %843, 31
  br i1 %1224, label %1240, label %1237

1237:                                             ; preds = %1234
  %1238 = load i32, ptr %608, align 4, !tbaa !75
  %1239 = zext i32 %1238 to i64
  br label %1240

1240:                                             ; preds = %1237, %1234
  %1241 = phi i64 [ %1239, %1237 ], [ 1048576, %1234 ]
  %1242 = mul nuw nsw i64 %1241, %1236
  %1243 = getelementptr inbounds nuw i8, ptr %1235, i64 %1242
  %1244 = ptrtoint ptr %628 to i64
  %1245 = ptrtoint ptr %1243 to i64
  %1246 = xor i64 %1245, %1244
  %1247 = and i64 %1246, 15
  %1248 = icmp eq i64 %1247, 0
  %1249 = and i64 %1246, 3
  %1250 = icmp eq i64 %1249, 0
  %1251 = select i1 %1250, i64 4, i64 1
  %1252 = select i1 %1248, i64 16, i64 %1251
  %1253 = icmp eq i64 %1252, 1
  %1254 = sub i64 0, %1244
  %1255 = add nsw i64 %1252, -1
  %1256 = and i64 %1255, %1254
  %1257 = tail call i64 @llvm.umin.i64(i64 %627, i64 %1256)
  %1258 = select i1 %1253, i64 %627, i64 %1257
  %1259 = sub nsw i64 %627, %1258
  %1260 = sub nsw i64 0, %1252
  %1261 = and i64 %1259, %1260
  %1262 = getelementptr inbounds nuw i8, ptr %628, i64 %1258
  %1263 = getelementptr inbounds nuw i8, ptr %1243, i64 %1258
  br i1 %1248, label %1264, label %1304

1264:                                             ; preds = %1240
  %1265 = lshr i64 %1261, 4
  %1266 = icmp samesign ugt i64 %1265, %607
  br i1 %1266, label %1267, label %1323

1267:                                             ; preds = %1264, %1301
  %1268 = phi i64 [ %1302, %1301 ], [ %607, %1264 ]
  %1269 = getelementptr inbounds nuw <4 x i32>, ptr %1263, i64 %1268
  %1270 = load <4 x i32>, ptr %1269, align 16, !tbaa !45
  %1271 = add nuw nsw i64 %1268, %615
  %1272 = icmp samesign ult i64 %1271, %1265
  br i1 %1272, label %1273, label %1276

1273:                                             ; preds = %1267
  %1274 = getelementptr inbounds nuw <4 x i32>, ptr %1263, i64 %1271
  %1275 = load <4 x i32>, ptr %1274, align 16, !tbaa !45
  br label %1276

1276:                                             ; preds = %1273, %1267
  %1277 = phi <4 x i32> [ %1275, %1273 ], [ zeroinitializer, %1267 ]
  %1278 = add nuw nsw i64 %1268, %614
  %1279 = icmp samesign ult i64 %1278, %1265
  br i1 %1279, label %1280, label %1283

1280:                                             ; preds = %1276
  %1281 = getelementptr inbounds nuw <4 x i32>, ptr %1263, i64 %1278
  %1282 = load <4 x i32>, ptr %1281, align 16, !tbaa !45
  br label %1283

1283:                                             ; preds = %1280, %1276
  %1284 = phi <4 x i32> [ %1282, %1280 ], [ zeroinitializer, %1276 ]
  %1285 = add nuw nsw i64 %1268, %619
  %1286 = icmp samesign ult i64 %1285, %1265
  br i1 %1286, label %1287, label %1290

1287:                                             ; preds = %1283
  %1288 = getelementptr inbounds nuw <4 x i32>, ptr %1263, i64 %1285
  %1289 = load <4 x i32>, ptr %1288, align 16, !tbaa !45
  br label %1290

1290:                                             ; preds = %1287, %1283
  %1291 = phi <4 x i32> [ %1289, %1287 ], [ zeroinitializer, %1283 ]
  %1292 = getelementptr inbounds nuw <4 x i32>, ptr %1262, i64 %1268
  store <4 x i32> %1270, ptr %1292, align 16, !tbaa !45
  br i1 %1272, label %1293, label %1295

1293:                                             ; preds = %1290
  %1294 = getelementptr inbounds nuw <4 x i32>, ptr %1262, i64 %1271
  store <4 x i32> %1277, ptr %1294, align 16, !tbaa !45
  br label %1295

1295:                                             ; preds = %1293, %1290
  br i1 %1279, label %1296, label %1298

1296:                                             ; preds = %1295
  %1297 = getelementptr inbounds nuw <4 x i32>, ptr %1262, i64 %1278
  store <4 x i32> %1284, ptr %1297, align 16, !tbaa !45
  br label %1298

1298:                                             ; preds = %1296, %1295
  br i1 %1286, label %1299, label %1301

1299:                                             ; preds = %1298
  %1300 = getelementptr inbounds nuw <4 x i32>, ptr %1262, i64 %1285
  store <4 x i32> %1291, ptr %1300, align 16, !tbaa !45
  br label %1301

1301:                                             ; preds = %1299, %1298
  %1302 = add nuw nsw i64 %1268, %617
  %1303 = icmp samesign ult i64 %1302, %1265
  br i1 %1303, label %1267, label %1323, !llvm.loop !46

1304:                                             ; preds = %1240
  %1305 = lshr i64 %1261, 2
  %1306 = icmp samesign ugt i64 %1305, %607
  br i1 %1306, label %1307, label %1323

1307:                                             ; preds = %1304, %1317
  %1308 = phi i64 [ %1321, %1317 ], [ %607, %1304 ]
  %1309 = getelementptr inbounds nuw i32, ptr %1263, i64 %1308
  %1310 = load i32, ptr %1309, align 4, !tbaa !3
  %1311 = add nuw nsw i64 %1308, %615
  %1312 = icmp samesign ult i64 %1311, %1305
  br i1 %1312, label %1313, label %1317

1313:                                             ; preds = %1307
  %1314 = getelementptr inbounds nuw i32, ptr %1262, i64 %1308
  %1315 = getelementptr inbounds nuw i32, ptr %1263, i64 %1311
  %1316 = load i32, ptr %1315, align 4, !tbaa !3
  store i32 %1310, ptr %1314, align 4, !tbaa !3
  br label %1317

1317:                                             ; preds = %1313, %1307
  %1318 = phi i64 [ %1311, %1313 ], [ %1308, %1307 ]
  %1319 = phi i32 [ %1316, %1313 ], [ %1310, %1307 ]
  %1320 = getelementptr inbounds nuw i32, ptr %1262, i64 %1318
  store i32 %1319, ptr %1320, align 4, !tbaa !3
  %1321 = add nuw nsw i64 %1308, %614
  %1322 = icmp samesign ult i64 %1321, %1305
  br i1 %1322, label %1307, label %1323, !llvm.loop !47

1323:                                             ; preds = %1317, %1301, %1304, %1264
  %1324 = sub nsw i64 %627, %1261
  %1325 = icmp ugt i64 %1324, %607
  br i1 %1325, label %1326, label %1336

1326:                                             ; preds = %1323, %1326
  %1327 = phi i64 [ %1334, %1326 ], [ %607, %1323 ]
  %1328 = icmp ult i64 %1327, %1258
  %1329 = select i1 %1328, i64 0, i64 %1261
  %1330 = add i64 %1329, %1327
  %1331 = getelementptr inbounds nuw i8, ptr %1243, i64 %1330
  %1332 = load i8, ptr %1331, align 1, !tbaa !45
  %1333 = getelementptr inbounds nuw i8, ptr %628, i64 %1330
  store i8 %1332, ptr %1333, align 1, !tbaa !45
  %1334 = add i64 %1327, %615
  %1335 = icmp ult i64 %1334, %1324
  br i1 %1335, label %1326, label %1336, !llvm.loop !48

1336:                                             ; preds = %1326, %1323, %1218
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %1353, label %1337

1337:                                             ; preds = %1336
  %1338 = load i32, ptr %80, align 4, !tbaa !18
  %1339 = sub i32 %71, %1338
  %1340 = load i32, ptr %88, align 8, !tbaa !19
  %1341 = icmp ult i32 %1339, %1340
  %1342 = load ptr, ptr %8, align 8, !tbaa !20
  %1343 = getelementptr inbounds nuw i8, ptr %1342, i64 38168
  %1344 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1343, i64 %5
  %1345 = getelementptr inbounds nuw i8, ptr %1342, i64 25088
  %1346 = select i1 %1341, ptr %1345, ptr %1344
  %1347 = and i64 %843, 31
  %1348 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1346, i64 %1347
  %1349 = getelementptr inbounds nuw i8, ptr %1348, i64 8
  store i64 %1091, ptr %1349, align 8, !tbaa !79
  %1350 = getelementptr inbounds nuw i8, ptr %1348, i64 16
  store i64 %5, ptr %1350, align 8, !tbaa !77
  %1351 = lshr i64 %843, 5
  %1352 = add nuw nsw i64 %1351, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1348, i64 %1352) #6, !srcloc !67
  br label %1353

1353:                                             ; preds = %1337, %1336
  %1354 = load i32, ptr %608, align 4, !tbaa !75
  %1355 = zext i32 %1354 to i64
  %1356 = add i64 %621, %1355
  br i1 %1219, label %1357, label %620, !llvm.loop !90

1357:                                             ; preds = %847, %620, %1353
  %1358 = or i1 %10, %622
  br i1 %1358, label %1391, label %1359

1359:                                             ; preds = %1357
  %1360 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %1361 = load ptr, ptr %1360, align 8, !tbaa !22
  %1362 = getelementptr inbounds nuw i8, ptr %1361, i64 4
  %1363 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1362) #6, !srcloc !23
  %1364 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %1365 = load ptr, ptr %1364, align 8, !tbaa !24
  %1366 = add i32 %1363, 1
  %1367 = cmpxchg ptr %1365, i32 %1363, i32 %1366 seq_cst seq_cst, align 4
  %1368 = extractvalue { i32, i1 } %1367, 1
  br i1 %1368, label %1369, label %1374

1369:                                             ; preds = %1359
  %1370 = getelementptr inbounds nuw i8, ptr %1361, i64 12
  store i32 2, ptr %1370, align 4, !tbaa !25
  %1371 = getelementptr inbounds nuw i8, ptr %1361, i64 16
  store i32 %71, ptr %1371, align 8, !tbaa !40
  %1372 = getelementptr inbounds nuw i8, ptr %1361, i64 20
  store i32 0, ptr %1372, align 4, !tbaa !41
  %1373 = getelementptr inbounds nuw i8, ptr %1361, i64 24
  store i64 0, ptr %1373, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1361, i32 %1366) #6, !srcloc !29
  br label %1376

1374:                                             ; preds = %1359
  %1375 = getelementptr inbounds nuw i8, ptr %1361, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1375, i32 1) #6, !srcloc !30
  br label %1376

1376:                                             ; preds = %1374, %1369
  %1377 = getelementptr inbounds nuw i8, ptr %1361, i64 48
  %1378 = load i32, ptr %1377, align 8, !tbaa !31
  %1379 = icmp eq i32 %1378, 0
  br i1 %1379, label %1391, label %1380

1380:                                             ; preds = %1376
  %1381 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1382 = getelementptr inbounds nuw i8, ptr %1361, i64 52
  br label %1383

1383:                                             ; preds = %1386, %1380
  %1384 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1382) #6, !srcloc !33
  %1385 = icmp eq i32 %1384, 0
  br i1 %1385, label %1386, label %1390

1386:                                             ; preds = %1383
  %1387 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1388 = sub i64 %1387, %1381
  %1389 = icmp ult i64 %1388, 5000000000
  br i1 %1389, label %1383, label %1390, !llvm.loop !34

1390:                                             ; preds = %1386, %1383
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1391

1391:                                             ; preds = %1357, %1376, %1390, %482, %605
  %1392 = phi i1 [ %483, %482 ], [ true, %605 ], [ false, %1390 ], [ false, %1376 ], [ %622, %1357 ]
  %1393 = zext i1 %1392 to i64
  br label %1394

1394:                                             ; preds = %15, %64, %31, %50, %1391, %65
  %1395 = phi i64 [ 0, %65 ], [ 1, %15 ], [ %1393, %1391 ], [ 0, %50 ], [ 0, %31 ], [ 0, %64 ]
  tail call void asm sideeffect "fence.proxy.async.global;", "~{memory}"() #6, !srcloc !91
  ret i64 %1395
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_put_signal(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5, i64 %6, i64 %7, i64 %8) local_unnamed_addr #1 {
  %10 = inttoptr i64 %1 to ptr addrspace(1)
  %11 = addrspacecast ptr addrspace(1) %10 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %12 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %13 = icmp ne i32 %12, 0
  %14 = getelementptr inbounds nuw i8, ptr %11, i64 84
  %15 = load i32, ptr %14, align 4, !tbaa !17
  %16 = zext i32 %15 to i64
  %17 = icmp ult i64 %8, %16
  br i1 %17, label %18, label %34

18:                                               ; preds = %9
  %19 = icmp eq i64 %4, 0
  br i1 %19, label %69, label %20

20:                                               ; preds = %18
  %21 = load ptr, ptr %11, align 8, !tbaa !20
  %22 = getelementptr inbounds nuw i8, ptr %21, i64 236824
  %23 = load i64, ptr %22, align 8, !tbaa !21
  %24 = getelementptr inbounds nuw i8, ptr %21, i64 236832
  %25 = load i64, ptr %24, align 8, !tbaa !21
  %26 = sub i64 %2, %23
  %27 = icmp ugt i64 %26, 4095
  %28 = icmp ule i64 %26, %25
  %29 = select i1 %27, i1 %28, i1 false
  %30 = sub nuw i64 %25, %26
  %31 = icmp ule i64 %4, %30
  %32 = select i1 %29, i1 %31, i1 false
  %33 = or i1 %13, %32
  br i1 %33, label %68, label %35

34:                                               ; preds = %9
  br i1 %13, label %2475, label %35

35:                                               ; preds = %34, %20
  %36 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %37 = load ptr, ptr %36, align 8, !tbaa !22
  %38 = getelementptr inbounds nuw i8, ptr %37, i64 4
  %39 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %38) #6, !srcloc !23
  %40 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %41 = load ptr, ptr %40, align 8, !tbaa !24
  %42 = add i32 %39, 1
  %43 = cmpxchg ptr %41, i32 %39, i32 %42 seq_cst seq_cst, align 4
  %44 = extractvalue { i32, i1 } %43, 1
  br i1 %44, label %45, label %51

45:                                               ; preds = %35
  %46 = select i1 %17, i32 65, i32 64
  %47 = getelementptr inbounds nuw i8, ptr %37, i64 12
  store i32 %46, ptr %47, align 4, !tbaa !25
  %48 = select i1 %17, i64 %2, i64 %8
  %49 = getelementptr inbounds nuw i8, ptr %37, i64 24
  store i64 %48, ptr %49, align 8, !tbaa !27
  %50 = getelementptr inbounds nuw i8, ptr %37, i64 32
  store i64 %4, ptr %50, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %37, i32 %42) #6, !srcloc !29
  br label %53

51:                                               ; preds = %35
  %52 = getelementptr inbounds nuw i8, ptr %37, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %52, i32 1) #6, !srcloc !30
  br label %53

53:                                               ; preds = %51, %45
  %54 = getelementptr inbounds nuw i8, ptr %37, i64 48
  %55 = load i32, ptr %54, align 8, !tbaa !31
  %56 = icmp eq i32 %55, 0
  br i1 %56, label %2475, label %57

57:                                               ; preds = %53
  %58 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %59 = getelementptr inbounds nuw i8, ptr %37, i64 52
  br label %60

60:                                               ; preds = %63, %57
  %61 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %59) #6, !srcloc !33
  %62 = icmp eq i32 %61, 0
  br i1 %62, label %63, label %67

63:                                               ; preds = %60
  %64 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %65 = sub i64 %64, %58
  %66 = icmp ult i64 %65, 5000000000
  br i1 %66, label %60, label %67, !llvm.loop !34

67:                                               ; preds = %60, %63
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2475

68:                                               ; preds = %20
  br i1 %32, label %69, label %2475

69:                                               ; preds = %68, %18
  %70 = load ptr, ptr %11, align 8, !tbaa !20
  %71 = getelementptr inbounds nuw i8, ptr %70, i64 236824
  %72 = load i64, ptr %71, align 8, !tbaa !21
  %73 = getelementptr inbounds nuw i8, ptr %70, i64 236832
  %74 = load i64, ptr %73, align 8, !tbaa !21
  %75 = sub i64 %5, %72
  %76 = icmp ugt i64 %75, 4095
  %77 = icmp ule i64 %75, %74
  %78 = select i1 %76, i1 %77, i1 false
  %79 = sub nuw i64 %74, %75
  %80 = icmp ugt i64 %79, 7
  %81 = select i1 %78, i1 %80, i1 false
  %82 = or i1 %13, %81
  br i1 %82, label %114, label %83

83:                                               ; preds = %69
  %84 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %85 = load ptr, ptr %84, align 8, !tbaa !22
  %86 = getelementptr inbounds nuw i8, ptr %85, i64 4
  %87 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %86) #6, !srcloc !23
  %88 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %89 = load ptr, ptr %88, align 8, !tbaa !24
  %90 = add i32 %87, 1
  %91 = cmpxchg ptr %89, i32 %87, i32 %90 seq_cst seq_cst, align 4
  %92 = extractvalue { i32, i1 } %91, 1
  br i1 %92, label %93, label %97

93:                                               ; preds = %83
  %94 = getelementptr inbounds nuw i8, ptr %85, i64 12
  store i32 65, ptr %94, align 4, !tbaa !25
  %95 = getelementptr inbounds nuw i8, ptr %85, i64 24
  store i64 %5, ptr %95, align 8, !tbaa !27
  %96 = getelementptr inbounds nuw i8, ptr %85, i64 32
  store i64 8, ptr %96, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %85, i32 %90) #6, !srcloc !29
  br label %99

97:                                               ; preds = %83
  %98 = getelementptr inbounds nuw i8, ptr %85, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %98, i32 1) #6, !srcloc !30
  br label %99

99:                                               ; preds = %97, %93
  %100 = getelementptr inbounds nuw i8, ptr %85, i64 48
  %101 = load i32, ptr %100, align 8, !tbaa !31
  %102 = icmp eq i32 %101, 0
  br i1 %102, label %2475, label %103

103:                                              ; preds = %99
  %104 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %105 = getelementptr inbounds nuw i8, ptr %85, i64 52
  br label %106

106:                                              ; preds = %109, %103
  %107 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %105) #6, !srcloc !33
  %108 = icmp eq i32 %107, 0
  br i1 %108, label %109, label %113

109:                                              ; preds = %106
  %110 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %111 = sub i64 %110, %104
  %112 = icmp ult i64 %111, 5000000000
  br i1 %112, label %106, label %113, !llvm.loop !34

113:                                              ; preds = %106, %109
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2475

114:                                              ; preds = %69
  br i1 %81, label %115, label %2475

115:                                              ; preds = %114
  %116 = inttoptr i64 %2 to ptr addrspace(1)
  %117 = addrspacecast ptr addrspace(1) %116 to ptr
  %118 = inttoptr i64 %3 to ptr addrspace(1)
  %119 = addrspacecast ptr addrspace(1) %118 to ptr
  %120 = inttoptr i64 %5 to ptr addrspace(1)
  %121 = addrspacecast ptr addrspace(1) %120 to ptr
  %122 = trunc i64 %7 to i32
  %123 = trunc nuw i64 %8 to i32
  %124 = getelementptr inbounds nuw i8, ptr %11, i64 24
  %125 = load ptr, ptr %124, align 8, !tbaa !38
  %126 = load i32, ptr %125, align 4, !tbaa !3
  %127 = icmp ne i32 %126, 0
  %128 = ptrtoint ptr %121 to i64
  %129 = getelementptr inbounds nuw i8, ptr %11, i64 104
  %130 = getelementptr inbounds nuw i8, ptr %11, i64 80
  %131 = load i32, ptr %130, align 8, !tbaa !7
  %132 = getelementptr inbounds nuw i8, ptr %11, i64 92
  %133 = load i32, ptr %132, align 4, !tbaa !18
  %134 = sub i32 %131, %133
  %135 = zext i32 %134 to i64
  %136 = getelementptr inbounds nuw ptr, ptr %129, i64 %135
  %137 = load ptr, ptr %136, align 8, !tbaa !39
  %138 = ptrtoint ptr %137 to i64
  %139 = sub i32 %123, %133
  %140 = getelementptr inbounds nuw i8, ptr %11, i64 96
  %141 = load i32, ptr %140, align 8, !tbaa !19
  %142 = icmp ult i32 %139, %141
  br i1 %142, label %143, label %147

143:                                              ; preds = %115
  %144 = zext i32 %139 to i64
  %145 = getelementptr inbounds nuw ptr, ptr %129, i64 %144
  %146 = load ptr, ptr %145, align 8, !tbaa !39
  br label %147

147:                                              ; preds = %115, %143
  %148 = phi ptr [ %146, %143 ], [ inttoptr (i64 4611686018427387904 to ptr), %115 ]
  %149 = sub i64 %128, %138
  %150 = getelementptr inbounds nuw i8, ptr %148, i64 %149
  %151 = and i1 %127, %142
  %152 = select i1 %151, ptr %121, ptr %150
  %153 = icmp ne i32 %122, 0
  %154 = getelementptr inbounds nuw i8, ptr %11, i64 88
  %155 = load i32, ptr %154, align 8
  %156 = icmp eq i32 %155, 0
  %157 = select i1 %153, i1 %156, i1 false
  %158 = and i1 %142, %157
  br i1 %158, label %576, label %159

159:                                              ; preds = %147
  br i1 %142, label %160, label %171

160:                                              ; preds = %159
  %161 = getelementptr inbounds nuw i8, ptr %11, i64 48
  %162 = load i64, ptr %161, align 8, !tbaa !43
  %163 = icmp ult i64 %4, %162
  br i1 %163, label %576, label %164

164:                                              ; preds = %160
  %165 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %166 = zext nneg i32 %139 to i64
  %167 = shl nuw i64 1, %166
  %168 = load i64, ptr %165, align 8, !tbaa !44
  %169 = and i64 %168, %167
  %170 = icmp eq i64 %169, 0
  br i1 %170, label %576, label %173

171:                                              ; preds = %159
  %172 = icmp ugt i64 %4, 4096
  br i1 %172, label %173, label %576

173:                                              ; preds = %171, %164
  %174 = ptrtoint ptr %119 to i64
  br i1 %142, label %181, label %175

175:                                              ; preds = %173
  %176 = sub i64 %174, %72
  %177 = icmp uge i64 %176, %74
  %178 = sub nuw i64 %74, %176
  %179 = icmp ugt i64 %4, %178
  %180 = select i1 %177, i1 true, i1 %179
  br i1 %180, label %181, label %236

181:                                              ; preds = %173, %175
  %182 = getelementptr inbounds nuw i8, ptr %70, i64 24576
  %183 = getelementptr inbounds nuw i8, ptr %70, i64 27912
  br label %184

184:                                              ; preds = %232, %181
  %185 = phi i32 [ 0, %181 ], [ %233, %232 ]
  %186 = zext i32 %185 to i64
  %187 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %186
  %188 = load i64, ptr %187, align 8, !tbaa !21
  %189 = getelementptr inbounds nuw i8, ptr %187, i64 8
  %190 = load i64, ptr %189, align 8, !tbaa !21
  %191 = sub i64 %174, %188
  %192 = icmp ult i64 %191, %190
  %193 = sub i64 %190, %191
  %194 = icmp ule i64 %4, %193
  %195 = and i1 %192, %194
  %196 = or disjoint i32 %185, 1
  %197 = zext i32 %196 to i64
  %198 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %197
  %199 = load i64, ptr %198, align 8, !tbaa !21
  %200 = getelementptr inbounds nuw i8, ptr %198, i64 8
  %201 = load i64, ptr %200, align 8, !tbaa !21
  %202 = sub i64 %174, %199
  %203 = icmp ult i64 %202, %201
  %204 = sub i64 %201, %202
  %205 = icmp ule i64 %4, %204
  %206 = and i1 %203, %205
  %207 = or i1 %195, %206
  %208 = or disjoint i32 %185, 2
  %209 = zext i32 %208 to i64
  %210 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %209
  %211 = load i64, ptr %210, align 8, !tbaa !21
  %212 = getelementptr inbounds nuw i8, ptr %210, i64 8
  %213 = load i64, ptr %212, align 8, !tbaa !21
  %214 = sub i64 %174, %211
  %215 = icmp ult i64 %214, %213
  %216 = sub i64 %213, %214
  %217 = icmp ule i64 %4, %216
  %218 = and i1 %215, %217
  %219 = or i1 %207, %218
  %220 = or disjoint i32 %185, 3
  %221 = zext i32 %220 to i64
  %222 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %221
  %223 = load i64, ptr %222, align 8, !tbaa !21
  %224 = getelementptr inbounds nuw i8, ptr %222, i64 8
  %225 = load i64, ptr %224, align 8, !tbaa !21
  %226 = sub i64 %174, %223
  %227 = icmp ult i64 %226, %225
  %228 = sub i64 %225, %226
  %229 = icmp ule i64 %4, %228
  %230 = and i1 %227, %229
  %231 = or i1 %219, %230
  br i1 %231, label %236, label %232

232:                                              ; preds = %184
  %233 = add i32 %185, 4
  %234 = load i32, ptr %183, align 8, !tbaa !50
  %235 = icmp ult i32 %233, %234
  br i1 %235, label %184, label %576, !llvm.loop !54

236:                                              ; preds = %184, %175
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %546, label %237

237:                                              ; preds = %236
  %238 = load ptr, ptr %124, align 8, !tbaa !38
  %239 = load i32, ptr %238, align 4, !tbaa !3
  %240 = icmp eq i32 %239, 0
  %241 = ptrtoint ptr %117 to i64
  %242 = load i32, ptr %130, align 8, !tbaa !7
  %243 = load i32, ptr %132, align 4, !tbaa !18
  %244 = sub i32 %242, %243
  %245 = zext i32 %244 to i64
  %246 = getelementptr inbounds nuw ptr, ptr %129, i64 %245
  %247 = load ptr, ptr %246, align 8, !tbaa !39
  %248 = ptrtoint ptr %247 to i64
  %249 = sub i32 %123, %243
  %250 = load i32, ptr %140, align 8, !tbaa !19
  %251 = icmp uge i32 %249, %250
  br i1 %251, label %256, label %252

252:                                              ; preds = %237
  %253 = zext i32 %249 to i64
  %254 = getelementptr inbounds nuw ptr, ptr %129, i64 %253
  %255 = load ptr, ptr %254, align 8, !tbaa !39
  br label %256

256:                                              ; preds = %252, %237
  %257 = phi ptr [ %255, %252 ], [ inttoptr (i64 4611686018427387904 to ptr), %237 ]
  %258 = sub i64 %241, %248
  %259 = getelementptr inbounds nuw i8, ptr %257, i64 %258
  %260 = or i1 %240, %251
  %261 = select i1 %260, ptr %259, ptr %117
  %262 = icmp eq i32 %122, 0
  %263 = ptrtoint ptr %152 to i64
  br i1 %262, label %264, label %281

264:                                              ; preds = %256
  %265 = trunc i64 %6 to i32
  %266 = trunc i64 %263 to i32
  %267 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %266, i64 1
  %268 = lshr i64 %263, 32
  %269 = trunc nuw i64 %268 to i32
  %270 = insertelement <4 x i32> %267, i32 %269, i64 2
  %271 = insertelement <4 x i32> %270, i32 %265, i64 3
  %272 = add i64 %263, 4
  %273 = lshr i64 %6, 32
  %274 = trunc nuw i64 %273 to i32
  %275 = trunc i64 %272 to i32
  %276 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %275, i64 1
  %277 = lshr i64 %272, 32
  %278 = trunc nuw i64 %277 to i32
  %279 = insertelement <4 x i32> %276, i32 %278, i64 2
  %280 = insertelement <4 x i32> %279, i32 %274, i64 3
  br label %292

281:                                              ; preds = %256
  %282 = trunc i64 %263 to i32
  %283 = insertelement <4 x i32> <i32 1577058314, i32 poison, i32 poison, i32 poison>, i32 %282, i64 1
  %284 = lshr i64 %263, 32
  %285 = trunc nuw i64 %284 to i32
  %286 = insertelement <4 x i32> %283, i32 %285, i64 2
  %287 = trunc i64 %6 to i32
  %288 = insertelement <4 x i32> %286, i32 %287, i64 3
  %289 = lshr i64 %6, 32
  %290 = trunc nuw i64 %289 to i32
  %291 = insertelement <4 x i32> <i32 poison, i32 0, i32 0, i32 0>, i32 %290, i64 0
  br label %292

292:                                              ; preds = %281, %264
  %293 = phi <4 x i32> [ %271, %264 ], [ %288, %281 ]
  %294 = phi <4 x i32> [ %280, %264 ], [ %291, %281 ]
  br i1 %19, label %510, label %295

295:                                              ; preds = %292
  %296 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %297 = ptrtoint ptr %261 to i64
  %298 = ptrtoint ptr %119 to i64
  %299 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %300 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %301

301:                                              ; preds = %500, %295
  %302 = phi i64 [ 0, %295 ], [ %508, %500 ]
  %303 = sub nuw i64 %4, %302
  %304 = tail call i64 @llvm.umin.i64(i64 %303, i64 134216704)
  %305 = trunc nuw nsw i64 %304 to i32
  %306 = add nuw nsw i32 %305, 4194271
  %307 = udiv i32 %306, 4194272
  %308 = add i64 %304, %302
  %309 = icmp eq i64 %308, %4
  %310 = zext i1 %309 to i32
  %311 = add nuw nsw i32 %307, %310
  %312 = load ptr, ptr %11, align 8, !tbaa !20
  %313 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %312, i64 %8
  %314 = load ptr, ptr %313, align 8, !tbaa !39
  %315 = getelementptr inbounds nuw i8, ptr %313, i64 24
  %316 = load ptr, ptr %315, align 8, !tbaa !55
  %317 = getelementptr inbounds nuw i8, ptr %313, i64 32
  %318 = load i64, ptr %317, align 8, !tbaa !21
  %319 = getelementptr inbounds nuw i8, ptr %313, i64 40
  %320 = getelementptr inbounds nuw i8, ptr %313, i64 56
  %321 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %320) #6, !srcloc !57
  %322 = getelementptr inbounds nuw i8, ptr %313, i64 48
  %323 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %322) #6, !srcloc !57
  %324 = load ptr, ptr %11, align 8, !tbaa !20
  %325 = getelementptr inbounds nuw i8, ptr %324, i64 238888
  %326 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %325, i64 %8
  %327 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %326) #6, !srcloc !57
  %328 = icmp eq i64 %327, 0
  %329 = shl nuw nsw i32 %311, 5
  %330 = zext nneg i32 %329 to i64
  %331 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %319, i64 %330) #6, !srcloc !58
  %332 = add i64 %331, %330
  %333 = select i1 %328, i32 0, i32 4
  %334 = load i64, ptr %296, align 8, !tbaa !59
  %335 = sub i64 %332, %321
  %336 = icmp ult i64 %335, %318
  %337 = sub i64 %332, %318
  %338 = add i64 %337, 32
  %339 = icmp eq i32 %311, 0
  %340 = add i64 %318, -1
  %341 = icmp eq i64 %323, %331
  br label %342

342:                                              ; preds = %486, %301
  %343 = phi i32 [ %333, %301 ], [ %487, %486 ]
  %344 = phi i64 [ 0, %301 ], [ %488, %486 ]
  %345 = phi i64 [ 0, %301 ], [ %489, %486 ]
  %346 = phi i32 [ 24, %301 ], [ %413, %486 ]
  %347 = icmp slt i32 %343, 2
  br i1 %347, label %348, label %401

348:                                              ; preds = %342
  br i1 %336, label %367, label %349

349:                                              ; preds = %348
  %350 = load ptr, ptr %11, align 8, !tbaa !20
  %351 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %350, i64 %8
  %352 = getelementptr inbounds nuw i8, ptr %351, i64 56
  %353 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %352) #6, !srcloc !60
  %354 = icmp ult i64 %353, %338
  br i1 %354, label %355, label %367

355:                                              ; preds = %349
  %356 = getelementptr inbounds nuw i8, ptr %351, i64 8
  %357 = load ptr, ptr %356, align 8, !tbaa !61
  %358 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %357) #6, !srcloc !60
  %359 = icmp ult i64 %358, %338
  br i1 %359, label %361, label %360

360:                                              ; preds = %355
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %352, i64 %358) #6, !srcloc !64
  br label %367

361:                                              ; preds = %355
  %362 = icmp eq i32 %343, 0
  br i1 %362, label %363, label %401

363:                                              ; preds = %361
  %364 = load ptr, ptr %11, align 8, !tbaa !20
  %365 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %364, i64 %8
  %366 = getelementptr inbounds nuw i8, ptr %365, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %366, i64 1) #6, !srcloc !49
  br label %401

367:                                              ; preds = %360, %349, %348
  br i1 %339, label %401, label %368

368:                                              ; preds = %367, %368
  %369 = phi i32 [ %399, %368 ], [ 0, %367 ]
  %370 = shl i32 %369, 5
  %371 = zext i32 %370 to i64
  %372 = add i64 %331, %371
  %373 = and i64 %372, %340
  %374 = zext nneg i32 %369 to i64
  %375 = mul nuw nsw i64 %374, 4194272
  %376 = add i64 %375, %302
  %377 = sub i64 %4, %376
  %378 = tail call i64 @llvm.umin.i64(i64 %377, i64 4194272)
  %379 = trunc nuw nsw i64 %378 to i32
  %380 = add i64 %376, %297
  %381 = add i64 %376, %298
  %382 = add nsw i32 %379, -1
  %383 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %382, i64 1
  %384 = trunc i64 %381 to i32
  %385 = insertelement <4 x i32> %383, i32 %384, i64 3
  %386 = lshr i64 %381, 32
  %387 = trunc nuw i64 %386 to i32
  %388 = trunc i64 %380 to i32
  %389 = lshr i64 %380, 32
  %390 = trunc nuw i64 %389 to i32
  %391 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %387, i64 0
  %392 = insertelement <4 x i32> %391, i32 %388, i64 1
  %393 = insertelement <4 x i32> %392, i32 %390, i64 2
  %394 = icmp samesign ult i32 %369, %307
  %395 = select i1 %394, <4 x i32> %385, <4 x i32> %293
  %396 = select i1 %394, <4 x i32> %393, <4 x i32> %294
  %397 = getelementptr inbounds nuw i8, ptr %314, i64 %373
  store <4 x i32> %395, ptr %397, align 16, !tbaa !45
  %398 = getelementptr inbounds nuw i8, ptr %397, i64 16
  store <4 x i32> %396, ptr %398, align 16, !tbaa !45
  %399 = add nuw nsw i32 %369, 1
  %400 = icmp samesign ult i32 %399, %311
  br i1 %400, label %368, label %401, !llvm.loop !65

401:                                              ; preds = %368, %367, %363, %361, %342
  %402 = phi i32 [ %343, %342 ], [ 1, %361 ], [ 1, %363 ], [ 2, %367 ], [ 2, %368 ]
  %403 = icmp eq i32 %402, 2
  br i1 %403, label %404, label %409

404:                                              ; preds = %401
  br i1 %341, label %408, label %405

405:                                              ; preds = %404
  %406 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %322) #6, !srcloc !57
  %407 = icmp eq i64 %406, %331
  br i1 %407, label %408, label %409

408:                                              ; preds = %405, %404
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %316, i64 %332) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %322, i64 %332) #6, !srcloc !67
  br label %409

409:                                              ; preds = %408, %405, %401
  %410 = phi i32 [ 3, %408 ], [ %402, %401 ], [ 2, %405 ]
  %411 = icmp samesign ugt i32 %410, 2
  br i1 %411, label %490, label %412

412:                                              ; preds = %409
  %413 = add i32 %346, 1
  %414 = and i32 %413, 31
  %415 = icmp eq i32 %414, 0
  br i1 %415, label %416, label %486

416:                                              ; preds = %412
  %417 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %418 = icmp eq i64 %345, 0
  br i1 %418, label %442, label %419

419:                                              ; preds = %416
  %420 = icmp eq i32 %410, 1
  br i1 %420, label %421, label %435

421:                                              ; preds = %419
  %422 = load ptr, ptr %11, align 8, !tbaa !20
  %423 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %422, i64 %8
  %424 = getelementptr inbounds nuw i8, ptr %423, i64 27944
  %425 = getelementptr inbounds nuw i8, ptr %423, i64 27952
  %426 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %425) #6, !srcloc !57
  %427 = add i64 %426, 2000
  %428 = icmp ugt i64 %417, %427
  br i1 %428, label %429, label %435

429:                                              ; preds = %421
  %430 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %425, i64 %426, i64 %417) #6, !srcloc !68
  %431 = icmp eq i64 %430, %426
  br i1 %431, label %432, label %435

432:                                              ; preds = %429
  %433 = tail call i64 @llvm.umax.i64(i64 %345, i64 %426)
  %434 = sub i64 %417, %433
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %424, i64 %434) #6, !srcloc !49
  br label %435

435:                                              ; preds = %432, %429, %421, %419
  %436 = load ptr, ptr %11, align 8, !tbaa !20
  %437 = getelementptr inbounds nuw i8, ptr %436, i64 238888
  %438 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %437, i64 %8
  %439 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %438) #6, !srcloc !57
  %440 = icmp eq i64 %439, 0
  %441 = select i1 %440, i32 %410, i32 4
  br label %442

442:                                              ; preds = %435, %416
  %443 = phi i32 [ %410, %416 ], [ %441, %435 ]
  %444 = phi i64 [ %417, %416 ], [ %345, %435 ]
  %445 = and i32 %413, 992
  %446 = icmp eq i32 %445, 0
  br i1 %446, label %447, label %486

447:                                              ; preds = %442
  %448 = sub i64 %417, %444
  %449 = load ptr, ptr %299, align 8, !tbaa !69
  %450 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %449) #6, !srcloc !33
  %451 = icmp eq i32 %450, 0
  br i1 %451, label %452, label %483

452:                                              ; preds = %447
  %453 = icmp ult i64 %448, 50000000
  br i1 %453, label %454, label %456

454:                                              ; preds = %452
  %455 = icmp ugt i64 %448, %334
  br label %483

456:                                              ; preds = %452
  %457 = load ptr, ptr %300, align 8, !tbaa !70
  %458 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %457) #6, !srcloc !57
  %459 = icmp eq i64 %344, 0
  %460 = select i1 %459, i64 %458, i64 %344
  %461 = getelementptr inbounds nuw i8, ptr %457, i64 24
  %462 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %461) #6, !srcloc !57
  %463 = icmp ugt i64 %460, %462
  br i1 %463, label %466, label %464

464:                                              ; preds = %456
  %465 = getelementptr inbounds nuw i8, ptr %457, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %465, i64 1) #6, !srcloc !64
  br label %466

466:                                              ; preds = %464, %456
  %467 = sub i64 %458, %460
  %468 = add i64 %467, 125000000
  %469 = tail call i64 @llvm.umin.i64(i64 %448, i64 %468)
  %470 = icmp ugt i64 %469, %334
  %471 = lshr i64 %448, 5
  %472 = icmp ugt i64 %471, %334
  %473 = or i1 %472, %470
  br i1 %473, label %483, label %474

474:                                              ; preds = %466
  %475 = getelementptr inbounds nuw i8, ptr %457, i64 16
  %476 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %475) #6, !srcloc !57
  %477 = icmp eq i64 %476, 0
  br i1 %477, label %478, label %483

478:                                              ; preds = %474
  %479 = icmp ugt i64 %467, 199999999
  br i1 %479, label %480, label %483

480:                                              ; preds = %478
  %481 = getelementptr inbounds nuw i8, ptr %457, i64 8
  %482 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %481) #6, !srcloc !57
  br label %483

483:                                              ; preds = %480, %478, %474, %466, %454, %447
  %484 = phi i64 [ %344, %454 ], [ %460, %466 ], [ %460, %480 ], [ %460, %478 ], [ %460, %474 ], [ %344, %447 ]
  %485 = phi i1 [ %455, %454 ], [ true, %466 ], [ false, %480 ], [ false, %478 ], [ true, %474 ], [ true, %447 ]
  br i1 %485, label %490, label %486

486:                                              ; preds = %483, %442, %412
  %487 = phi i32 [ %443, %483 ], [ %443, %442 ], [ %410, %412 ]
  %488 = phi i64 [ %484, %483 ], [ %344, %442 ], [ %344, %412 ]
  %489 = phi i64 [ %444, %483 ], [ %444, %442 ], [ %345, %412 ]
  br label %342, !llvm.loop !71

490:                                              ; preds = %483, %409
  %491 = phi i32 [ %410, %409 ], [ %443, %483 ]
  %492 = icmp eq i32 %491, 3
  br i1 %492, label %497, label %493

493:                                              ; preds = %490
  %494 = load ptr, ptr %11, align 8, !tbaa !20
  %495 = getelementptr inbounds nuw i8, ptr %494, i64 238888
  %496 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %495, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %496, i64 %330) #6, !srcloc !49
  br label %497

497:                                              ; preds = %493, %490
  %498 = phi i64 [ 0, %493 ], [ %332, %490 ]
  %499 = icmp ne i64 %498, 0
  br i1 %499, label %500, label %510

500:                                              ; preds = %497
  %501 = load ptr, ptr %11, align 8, !tbaa !20
  %502 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %501, i64 %8
  %503 = getelementptr inbounds nuw i8, ptr %502, i64 16400
  %504 = zext nneg i32 %307 to i64
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %503, i64 %504) #6, !srcloc !49
  %505 = load ptr, ptr %11, align 8, !tbaa !20
  %506 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %505, i64 %8
  %507 = getelementptr inbounds nuw i8, ptr %506, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %507, i64 %304) #6, !srcloc !49
  %508 = add i64 %302, 134216704
  %509 = icmp ult i64 %508, %4
  br i1 %509, label %301, label %510, !llvm.loop !72

510:                                              ; preds = %497, %500, %292
  %511 = phi i1 [ false, %292 ], [ %499, %500 ], [ %499, %497 ]
  br i1 %511, label %544, label %512

512:                                              ; preds = %510
  %513 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %514 = load ptr, ptr %513, align 8, !tbaa !22
  %515 = getelementptr inbounds nuw i8, ptr %514, i64 4
  %516 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %515) #6, !srcloc !23
  %517 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %518 = load ptr, ptr %517, align 8, !tbaa !24
  %519 = add i32 %516, 1
  %520 = cmpxchg ptr %518, i32 %516, i32 %519 seq_cst seq_cst, align 4
  %521 = extractvalue { i32, i1 } %520, 1
  br i1 %521, label %522, label %527

522:                                              ; preds = %512
  %523 = getelementptr inbounds nuw i8, ptr %514, i64 12
  store i32 2, ptr %523, align 4, !tbaa !25
  %524 = getelementptr inbounds nuw i8, ptr %514, i64 16
  store i32 %123, ptr %524, align 8, !tbaa !40
  %525 = getelementptr inbounds nuw i8, ptr %514, i64 20
  store i32 0, ptr %525, align 4, !tbaa !41
  %526 = getelementptr inbounds nuw i8, ptr %514, i64 24
  store i64 0, ptr %526, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %514, i32 %519) #6, !srcloc !29
  br label %529

527:                                              ; preds = %512
  %528 = getelementptr inbounds nuw i8, ptr %514, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %528, i32 1) #6, !srcloc !30
  br label %529

529:                                              ; preds = %527, %522
  %530 = getelementptr inbounds nuw i8, ptr %514, i64 48
  %531 = load i32, ptr %530, align 8, !tbaa !31
  %532 = icmp eq i32 %531, 0
  br i1 %532, label %544, label %533

533:                                              ; preds = %529
  %534 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %535 = getelementptr inbounds nuw i8, ptr %514, i64 52
  br label %536

536:                                              ; preds = %539, %533
  %537 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %535) #6, !srcloc !33
  %538 = icmp eq i32 %537, 0
  br i1 %538, label %539, label %543

539:                                              ; preds = %536
  %540 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %541 = sub i64 %540, %534
  %542 = icmp ult i64 %541, 5000000000
  br i1 %542, label %536, label %543, !llvm.loop !34

543:                                              ; preds = %539, %536
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %544

544:                                              ; preds = %529, %543, %510
  %545 = zext i1 %511 to i32
  br label %546

546:                                              ; preds = %544, %236
  %547 = phi i32 [ %545, %544 ], [ 1, %236 ]
  %548 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %547, i32 0, i32 31)
  %549 = zext i32 %548 to i64
  %550 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %551 = zext i32 %550 to i64
  %552 = shl nuw i64 %551, 32
  %553 = or disjoint i64 %552, %549
  %554 = zext nneg i32 %12 to i64
  br label %555

555:                                              ; preds = %546, %555
  %556 = phi i64 [ %553, %546 ], [ %572, %555 ]
  %557 = phi i32 [ 0, %546 ], [ %571, %555 ]
  %558 = phi i64 [ 0, %546 ], [ %570, %555 ]
  %559 = and i64 %556, 15
  %560 = icmp ult i64 %556, 16
  %561 = select i1 %560, i64 0, i64 16
  %562 = or disjoint i64 %561, %559
  %563 = icmp samesign ugt i64 %562, %554
  %564 = zext i1 %563 to i32
  %565 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %564) #6, !srcloc !73
  %566 = and i32 %565, 15
  %567 = zext nneg i32 %566 to i64
  %568 = zext nneg i32 %557 to i64
  %569 = shl i64 %567, %568
  %570 = or i64 %569, %558
  %571 = add i32 %557, 4
  %572 = lshr i64 %556, 4
  %573 = icmp ugt i32 %565, 15
  br i1 %573, label %555, label %574, !llvm.loop !74

574:                                              ; preds = %555
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %575 = icmp ne i64 %570, 0
  br label %2142

576:                                              ; preds = %232, %171, %164, %160, %147
  %577 = ptrtoint ptr %117 to i64
  br i1 %142, label %578, label %582

578:                                              ; preds = %576
  %579 = zext i32 %139 to i64
  %580 = getelementptr inbounds nuw ptr, ptr %129, i64 %579
  %581 = load ptr, ptr %580, align 8, !tbaa !39
  br label %582

582:                                              ; preds = %576, %578
  %583 = phi ptr [ %581, %578 ], [ inttoptr (i64 4611686018427387904 to ptr), %576 ]
  %584 = sub i64 %577, %138
  %585 = getelementptr inbounds nuw i8, ptr %583, i64 %584
  %586 = select i1 %151, ptr %117, ptr %585
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %587 = load i32, ptr %132, align 4, !tbaa !18
  %588 = sub i32 %123, %587
  %589 = load i32, ptr %140, align 8, !tbaa !19
  %590 = icmp ult i32 %588, %589
  br i1 %590, label %591, label %720

591:                                              ; preds = %582
  %592 = getelementptr inbounds nuw i8, ptr %11, i64 48
  %593 = load i64, ptr %592, align 8, !tbaa !43
  %594 = icmp ult i64 %4, %593
  br i1 %594, label %602, label %595

595:                                              ; preds = %591
  %596 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %597 = zext nneg i32 %588 to i64
  %598 = shl nuw i64 1, %597
  %599 = load i64, ptr %596, align 8, !tbaa !44
  %600 = and i64 %599, %598
  %601 = icmp eq i64 %600, 0
  br i1 %601, label %602, label %722

602:                                              ; preds = %591, %595
  %603 = ptrtoint ptr %586 to i64
  %604 = ptrtoint ptr %119 to i64
  %605 = xor i64 %603, %604
  %606 = and i64 %605, 15
  %607 = icmp eq i64 %606, 0
  %608 = and i64 %605, 3
  %609 = icmp eq i64 %608, 0
  %610 = select i1 %609, i64 4, i64 1
  %611 = select i1 %607, i64 16, i64 %610
  %612 = icmp eq i64 %611, 1
  %613 = sub i64 0, %603
  %614 = add nsw i64 %611, -1
  %615 = and i64 %614, %613
  %616 = tail call i64 @llvm.umin.i64(i64 %4, i64 %615)
  %617 = select i1 %612, i64 %4, i64 %616
  %618 = sub i64 %4, %617
  %619 = sub nsw i64 0, %611
  %620 = and i64 %618, %619
  %621 = getelementptr inbounds nuw i8, ptr %586, i64 %617
  %622 = getelementptr inbounds nuw i8, ptr %119, i64 %617
  %623 = zext nneg i32 %12 to i64
  br i1 %607, label %624, label %672

624:                                              ; preds = %602
  %625 = lshr i64 %620, 4
  %626 = icmp samesign ugt i64 %625, %623
  br i1 %626, label %627, label %695

627:                                              ; preds = %624
  %628 = shl i64 %0, 2
  %629 = and i64 %628, 4294967292
  %630 = and i64 %0, 4294967295
  %631 = shl i64 %0, 1
  %632 = and i64 %631, 4294967294
  %633 = mul i64 %0, 3
  %634 = and i64 %633, 4294967295
  br label %635

635:                                              ; preds = %627, %669
  %636 = phi i64 [ %623, %627 ], [ %670, %669 ]
  %637 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %636
  %638 = load <4 x i32>, ptr %637, align 16, !tbaa !45
  %639 = add nuw nsw i64 %636, %630
  %640 = icmp samesign ult i64 %639, %625
  br i1 %640, label %641, label %644

641:                                              ; preds = %635
  %642 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %639
  %643 = load <4 x i32>, ptr %642, align 16, !tbaa !45
  br label %644

644:                                              ; preds = %641, %635
  %645 = phi <4 x i32> [ %643, %641 ], [ zeroinitializer, %635 ]
  %646 = add nuw nsw i64 %636, %632
  %647 = icmp samesign ult i64 %646, %625
  br i1 %647, label %648, label %651

648:                                              ; preds = %644
  %649 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %646
  %650 = load <4 x i32>, ptr %649, align 16, !tbaa !45
  br label %651

651:                                              ; preds = %648, %644
  %652 = phi <4 x i32> [ %650, %648 ], [ zeroinitializer, %644 ]
  %653 = add nuw nsw i64 %636, %634
  %654 = icmp samesign ult i64 %653, %625
  br i1 %654, label %655, label %658

655:                                              ; preds = %651
  %656 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %653
  %657 = load <4 x i32>, ptr %656, align 16, !tbaa !45
  br label %658

658:                                              ; preds = %651, %655
  %659 = phi <4 x i32> [ %657, %655 ], [ zeroinitializer, %651 ]
  %660 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %636
  store <4 x i32> %638, ptr %660, align 16, !tbaa !45
  br i1 %640, label %661, label %663

661:                                              ; preds = %658
  %662 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %639
  store <4 x i32> %645, ptr %662, align 16, !tbaa !45
  br label %663

663:                                              ; preds = %661, %658
  br i1 %647, label %664, label %666

664:                                              ; preds = %663
  %665 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %646
  store <4 x i32> %652, ptr %665, align 16, !tbaa !45
  br label %666

666:                                              ; preds = %664, %663
  br i1 %654, label %667, label %669

667:                                              ; preds = %666
  %668 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %653
  store <4 x i32> %659, ptr %668, align 16, !tbaa !45
  br label %669

669:                                              ; preds = %667, %666
  %670 = add nuw nsw i64 %636, %629
  %671 = icmp samesign ult i64 %670, %625
  br i1 %671, label %635, label %695, !llvm.loop !46

672:                                              ; preds = %602
  %673 = lshr i64 %620, 2
  %674 = icmp samesign ugt i64 %673, %623
  br i1 %674, label %675, label %695

675:                                              ; preds = %672
  %676 = shl i64 %0, 1
  %677 = and i64 %676, 4294967294
  %678 = and i64 %0, 4294967295
  br label %679

679:                                              ; preds = %675, %689
  %680 = phi i64 [ %623, %675 ], [ %693, %689 ]
  %681 = getelementptr inbounds nuw i32, ptr %622, i64 %680
  %682 = load i32, ptr %681, align 4, !tbaa !3
  %683 = add nuw nsw i64 %680, %678
  %684 = icmp samesign ult i64 %683, %673
  br i1 %684, label %685, label %689

685:                                              ; preds = %679
  %686 = getelementptr inbounds nuw i32, ptr %622, i64 %683
  %687 = load i32, ptr %686, align 4, !tbaa !3
  %688 = getelementptr inbounds nuw i32, ptr %621, i64 %680
  store i32 %682, ptr %688, align 4, !tbaa !3
  br label %689

689:                                              ; preds = %679, %685
  %690 = phi i64 [ %683, %685 ], [ %680, %679 ]
  %691 = phi i32 [ %687, %685 ], [ %682, %679 ]
  %692 = getelementptr inbounds nuw i32, ptr %621, i64 %690
  store i32 %691, ptr %692, align 4, !tbaa !3
  %693 = add nuw nsw i64 %680, %677
  %694 = icmp samesign ult i64 %693, %673
  br i1 %694, label %679, label %695, !llvm.loop !47

695:                                              ; preds = %689, %669, %672, %624
  %696 = sub i64 %4, %620
  %697 = icmp ugt i64 %696, %623
  br i1 %697, label %698, label %710

698:                                              ; preds = %695
  %699 = and i64 %0, 4294967295
  br label %700

700:                                              ; preds = %698, %700
  %701 = phi i64 [ %623, %698 ], [ %708, %700 ]
  %702 = icmp ult i64 %701, %617
  %703 = select i1 %702, i64 0, i64 %620
  %704 = add i64 %703, %701
  %705 = getelementptr inbounds nuw i8, ptr %119, i64 %704
  %706 = load i8, ptr %705, align 1, !tbaa !45
  %707 = getelementptr inbounds nuw i8, ptr %586, i64 %704
  store i8 %706, ptr %707, align 1, !tbaa !45
  %708 = add i64 %701, %699
  %709 = icmp ult i64 %708, %696
  br i1 %709, label %700, label %710, !llvm.loop !48

710:                                              ; preds = %700, %695
  %711 = or i1 %13, %19
  br i1 %711, label %719, label %712

712:                                              ; preds = %710
  %713 = load ptr, ptr %11, align 8, !tbaa !20
  %714 = getelementptr inbounds nuw i8, ptr %713, i64 16384
  %715 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %714, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %715, i64 1) #6, !srcloc !49
  %716 = load ptr, ptr %11, align 8, !tbaa !20
  %717 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %716, i64 %8
  %718 = getelementptr inbounds nuw i8, ptr %717, i64 16392
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %718, i64 %4) #6, !srcloc !49
  br label %719

719:                                              ; preds = %712, %710
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br label %1748

720:                                              ; preds = %582
  %721 = icmp ugt i64 %4, 4096
  br i1 %721, label %722, label %1079

722:                                              ; preds = %595, %720
  %723 = load ptr, ptr %11, align 8, !tbaa !20
  br i1 %590, label %724, label %726

724:                                              ; preds = %722
  %725 = ptrtoint ptr %119 to i64
  br label %737

726:                                              ; preds = %722
  %727 = getelementptr inbounds nuw i8, ptr %723, i64 236824
  %728 = load i64, ptr %727, align 8, !tbaa !21
  %729 = getelementptr inbounds nuw i8, ptr %723, i64 236832
  %730 = load i64, ptr %729, align 8, !tbaa !21
  %731 = ptrtoint ptr %119 to i64
  %732 = sub i64 %731, %728
  %733 = icmp uge i64 %732, %730
  %734 = sub nuw i64 %730, %732
  %735 = icmp ugt i64 %4, %734
  %736 = select i1 %733, i1 true, i1 %735
  br i1 %736, label %737, label %793

737:                                              ; preds = %724, %726
  %738 = phi i64 [ %725, %724 ], [ %731, %726 ]
  %739 = getelementptr inbounds nuw i8, ptr %723, i64 24576
  %740 = getelementptr inbounds nuw i8, ptr %723, i64 27912
  br label %741

741:                                              ; preds = %789, %737
  %742 = phi i32 [ 0, %737 ], [ %790, %789 ]
  %743 = zext i32 %742 to i64
  %744 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %743
  %745 = load i64, ptr %744, align 8, !tbaa !21
  %746 = getelementptr inbounds nuw i8, ptr %744, i64 8
  %747 = load i64, ptr %746, align 8, !tbaa !21
  %748 = sub i64 %738, %745
  %749 = icmp ult i64 %748, %747
  %750 = sub i64 %747, %748
  %751 = icmp ule i64 %4, %750
  %752 = and i1 %749, %751
  %753 = or disjoint i32 %742, 1
  %754 = zext i32 %753 to i64
  %755 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %754
  %756 = load i64, ptr %755, align 8, !tbaa !21
  %757 = getelementptr inbounds nuw i8, ptr %755, i64 8
  %758 = load i64, ptr %757, align 8, !tbaa !21
  %759 = sub i64 %738, %756
  %760 = icmp ult i64 %759, %758
  %761 = sub i64 %758, %759
  %762 = icmp ule i64 %4, %761
  %763 = and i1 %760, %762
  %764 = or i1 %752, %763
  %765 = or disjoint i32 %742, 2
  %766 = zext i32 %765 to i64
  %767 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %766
  %768 = load i64, ptr %767, align 8, !tbaa !21
  %769 = getelementptr inbounds nuw i8, ptr %767, i64 8
  %770 = load i64, ptr %769, align 8, !tbaa !21
  %771 = sub i64 %738, %768
  %772 = icmp ult i64 %771, %770
  %773 = sub i64 %770, %771
  %774 = icmp ule i64 %4, %773
  %775 = and i1 %772, %774
  %776 = or i1 %764, %775
  %777 = or disjoint i32 %742, 3
  %778 = zext i32 %777 to i64
  %779 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %778
  %780 = load i64, ptr %779, align 8, !tbaa !21
  %781 = getelementptr inbounds nuw i8, ptr %779, i64 8
  %782 = load i64, ptr %781, align 8, !tbaa !21
  %783 = sub i64 %738, %780
  %784 = icmp ult i64 %783, %782
  %785 = sub i64 %782, %783
  %786 = icmp ule i64 %4, %785
  %787 = and i1 %784, %786
  %788 = or i1 %776, %787
  br i1 %788, label %793, label %789

789:                                              ; preds = %741
  %790 = add i32 %742, 4
  %791 = load i32, ptr %740, align 8, !tbaa !50
  %792 = icmp ult i32 %790, %791
  br i1 %792, label %741, label %1079, !llvm.loop !54

793:                                              ; preds = %741, %726
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %1049, label %794

794:                                              ; preds = %793
  br i1 %19, label %1013, label %795

795:                                              ; preds = %794
  %796 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %797 = ptrtoint ptr %586 to i64
  %798 = ptrtoint ptr %119 to i64
  %799 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %800 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %801

801:                                              ; preds = %1003, %795
  %802 = phi i64 [ %4, %795 ], [ %1012, %1003 ]
  %803 = phi i64 [ 0, %795 ], [ %1010, %1003 ]
  %804 = tail call i64 @llvm.umin.i64(i64 %802, i64 134216704)
  %805 = trunc nuw nsw i64 %804 to i32
  %806 = add nuw nsw i32 %805, 4194271
  %807 = udiv i32 %806, 4194272
  %808 = tail call i32 @llvm.umax.i32(i32 %807, i32 1)
  %809 = sub nuw i64 %4, %803
  %810 = tail call i64 @llvm.umin.i64(i64 %809, i64 134216704)
  %811 = trunc nuw nsw i64 %810 to i32
  %812 = add nuw nsw i32 %811, 4194271
  %813 = udiv i32 %812, 4194272
  %814 = load ptr, ptr %11, align 8, !tbaa !20
  %815 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %814, i64 %8
  %816 = load ptr, ptr %815, align 8, !tbaa !39
  %817 = getelementptr inbounds nuw i8, ptr %815, i64 24
  %818 = load ptr, ptr %817, align 8, !tbaa !55
  %819 = getelementptr inbounds nuw i8, ptr %815, i64 32
  %820 = load i64, ptr %819, align 8, !tbaa !21
  %821 = getelementptr inbounds nuw i8, ptr %815, i64 40
  %822 = getelementptr inbounds nuw i8, ptr %815, i64 56
  %823 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %822) #6, !srcloc !57
  %824 = getelementptr inbounds nuw i8, ptr %815, i64 48
  %825 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %824) #6, !srcloc !57
  %826 = load ptr, ptr %11, align 8, !tbaa !20
  %827 = getelementptr inbounds nuw i8, ptr %826, i64 238888
  %828 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %827, i64 %8
  %829 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %828) #6, !srcloc !57
  %830 = icmp eq i64 %829, 0
  %831 = zext nneg i32 %813 to i64
  %832 = shl nuw nsw i64 %831, 5
  %833 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %821, i64 %832) #6, !srcloc !58
  %834 = shl nuw nsw i32 %813, 5
  %835 = zext nneg i32 %834 to i64
  %836 = add i64 %833, %835
  %837 = select i1 %830, i32 0, i32 4
  %838 = load i64, ptr %796, align 8, !tbaa !59
  %839 = sub i64 %836, %823
  %840 = icmp ult i64 %839, %820
  %841 = sub i64 %836, %820
  %842 = add i64 %841, 32
  %843 = add i64 %820, -1
  %844 = icmp eq i64 %825, %833
  br label %845

845:                                              ; preds = %989, %801
  %846 = phi i32 [ %837, %801 ], [ %990, %989 ]
  %847 = phi i64 [ 0, %801 ], [ %991, %989 ]
  %848 = phi i64 [ 0, %801 ], [ %992, %989 ]
  %849 = phi i32 [ 24, %801 ], [ %916, %989 ]
  %850 = icmp slt i32 %846, 2
  br i1 %850, label %851, label %904

851:                                              ; preds = %845
  br i1 %840, label %852, label %853

852:                                              ; preds = %864, %853, %851
  br label %871

853:                                              ; preds = %851
  %854 = load ptr, ptr %11, align 8, !tbaa !20
  %855 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %854, i64 %8
  %856 = getelementptr inbounds nuw i8, ptr %855, i64 56
  %857 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %856) #6, !srcloc !60
  %858 = icmp ult i64 %857, %842
  br i1 %858, label %859, label %852

859:                                              ; preds = %853
  %860 = getelementptr inbounds nuw i8, ptr %855, i64 8
  %861 = load ptr, ptr %860, align 8, !tbaa !61
  %862 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %861) #6, !srcloc !60
  %863 = icmp ult i64 %862, %842
  br i1 %863, label %865, label %864

864:                                              ; preds = %859
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %856, i64 %862) #6, !srcloc !64
  br label %852

865:                                              ; preds = %859
  %866 = icmp eq i32 %846, 0
  br i1 %866, label %867, label %904

867:                                              ; preds = %865
  %868 = load ptr, ptr %11, align 8, !tbaa !20
  %869 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %868, i64 %8
  %870 = getelementptr inbounds nuw i8, ptr %869, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %870, i64 1) #6, !srcloc !49
  br label %904

871:                                              ; preds = %852, %871
  %872 = phi i32 [ %902, %871 ], [ 0, %852 ]
  %873 = shl i32 %872, 5
  %874 = zext i32 %873 to i64
  %875 = add i64 %833, %874
  %876 = and i64 %875, %843
  %877 = zext nneg i32 %872 to i64
  %878 = mul nuw nsw i64 %877, 4194272
  %879 = add i64 %878, %803
  %880 = sub i64 %4, %879
  %881 = tail call i64 @llvm.umin.i64(i64 %880, i64 4194272)
  %882 = trunc nuw nsw i64 %881 to i32
  %883 = add i64 %879, %797
  %884 = add i64 %879, %798
  %885 = add nsw i32 %882, -1
  %886 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %885, i64 1
  %887 = trunc i64 %884 to i32
  %888 = insertelement <4 x i32> %886, i32 %887, i64 3
  %889 = lshr i64 %884, 32
  %890 = trunc nuw i64 %889 to i32
  %891 = trunc i64 %883 to i32
  %892 = lshr i64 %883, 32
  %893 = trunc nuw i64 %892 to i32
  %894 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %890, i64 0
  %895 = insertelement <4 x i32> %894, i32 %891, i64 1
  %896 = insertelement <4 x i32> %895, i32 %893, i64 2
  %897 = icmp samesign ult i32 %872, %813
  %898 = select i1 %897, <4 x i32> %888, <4 x i32> zeroinitializer
  %899 = select i1 %897, <4 x i32> %896, <4 x i32> zeroinitializer
  %900 = getelementptr inbounds nuw i8, ptr %816, i64 %876
  store <4 x i32> %898, ptr %900, align 16, !tbaa !45
  %901 = getelementptr inbounds nuw i8, ptr %900, i64 16
  store <4 x i32> %899, ptr %901, align 16, !tbaa !45
  %902 = add nuw nsw i32 %872, 1
  %903 = icmp eq i32 %902, %808
  br i1 %903, label %904, label %871, !llvm.loop !65

904:                                              ; preds = %871, %867, %865, %845
  %905 = phi i32 [ %846, %845 ], [ 1, %865 ], [ 1, %867 ], [ 2, %871 ]
  %906 = icmp eq i32 %905, 2
  br i1 %906, label %907, label %912

907:                                              ; preds = %904
  br i1 %844, label %911, label %908

908:                                              ; preds = %907
  %909 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %824) #6, !srcloc !57
  %910 = icmp eq i64 %909, %833
  br i1 %910, label %911, label %912

911:                                              ; preds = %908, %907
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %818, i64 %836) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %824, i64 %836) #6, !srcloc !67
  br label %912

912:                                              ; preds = %911, %908, %904
  %913 = phi i32 [ 3, %911 ], [ %905, %904 ], [ 2, %908 ]
  %914 = icmp samesign ugt i32 %913, 2
  br i1 %914, label %993, label %915

915:                                              ; preds = %912
  %916 = add i32 %849, 1
  %917 = and i32 %916, 31
  %918 = icmp eq i32 %917, 0
  br i1 %918, label %919, label %989

919:                                              ; preds = %915
  %920 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %921 = icmp eq i64 %848, 0
  br i1 %921, label %945, label %922

922:                                              ; preds = %919
  %923 = icmp eq i32 %913, 1
  br i1 %923, label %924, label %938

924:                                              ; preds = %922
  %925 = load ptr, ptr %11, align 8, !tbaa !20
  %926 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %925, i64 %8
  %927 = getelementptr inbounds nuw i8, ptr %926, i64 27944
  %928 = getelementptr inbounds nuw i8, ptr %926, i64 27952
  %929 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %928) #6, !srcloc !57
  %930 = add i64 %929, 2000
  %931 = icmp ugt i64 %920, %930
  br i1 %931, label %932, label %938

932:                                              ; preds = %924
  %933 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %928, i64 %929, i64 %920) #6, !srcloc !68
  %934 = icmp eq i64 %933, %929
  br i1 %934, label %935, label %938

935:                                              ; preds = %932
  %936 = tail call i64 @llvm.umax.i64(i64 %848, i64 %929)
  %937 = sub i64 %920, %936
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %927, i64 %937) #6, !srcloc !49
  br label %938

938:                                              ; preds = %935, %932, %924, %922
  %939 = load ptr, ptr %11, align 8, !tbaa !20
  %940 = getelementptr inbounds nuw i8, ptr %939, i64 238888
  %941 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %940, i64 %8
  %942 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %941) #6, !srcloc !57
  %943 = icmp eq i64 %942, 0
  %944 = select i1 %943, i32 %913, i32 4
  br label %945

945:                                              ; preds = %938, %919
  %946 = phi i32 [ %913, %919 ], [ %944, %938 ]
  %947 = phi i64 [ %920, %919 ], [ %848, %938 ]
  %948 = and i32 %916, 992
  %949 = icmp eq i32 %948, 0
  br i1 %949, label %950, label %989

950:                                              ; preds = %945
  %951 = sub i64 %920, %947
  %952 = load ptr, ptr %799, align 8, !tbaa !69
  %953 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %952) #6, !srcloc !33
  %954 = icmp eq i32 %953, 0
  br i1 %954, label %955, label %986

955:                                              ; preds = %950
  %956 = icmp ult i64 %951, 50000000
  br i1 %956, label %957, label %959

957:                                              ; preds = %955
  %958 = icmp ugt i64 %951, %838
  br label %986

959:                                              ; preds = %955
  %960 = load ptr, ptr %800, align 8, !tbaa !70
  %961 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %960) #6, !srcloc !57
  %962 = icmp eq i64 %847, 0
  %963 = select i1 %962, i64 %961, i64 %847
  %964 = getelementptr inbounds nuw i8, ptr %960, i64 24
  %965 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %964) #6, !srcloc !57
  %966 = icmp ugt i64 %963, %965
  br i1 %966, label %969, label %967

967:                                              ; preds = %959
  %968 = getelementptr inbounds nuw i8, ptr %960, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %968, i64 1) #6, !srcloc !64
  br label %969

969:                                              ; preds = %967, %959
  %970 = sub i64 %961, %963
  %971 = add i64 %970, 125000000
  %972 = tail call i64 @llvm.umin.i64(i64 %951, i64 %971)
  %973 = icmp ugt i64 %972, %838
  %974 = lshr i64 %951, 5
  %975 = icmp ugt i64 %974, %838
  %976 = or i1 %975, %973
  br i1 %976, label %986, label %977

977:                                              ; preds = %969
  %978 = getelementptr inbounds nuw i8, ptr %960, i64 16
  %979 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %978) #6, !srcloc !57
  %980 = icmp eq i64 %979, 0
  br i1 %980, label %981, label %986

981:                                              ; preds = %977
  %982 = icmp ugt i64 %970, 199999999
  br i1 %982, label %983, label %986

983:                                              ; preds = %981
  %984 = getelementptr inbounds nuw i8, ptr %960, i64 8
  %985 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %984) #6, !srcloc !57
  br label %986

986:                                              ; preds = %983, %981, %977, %969, %957, %950
  %987 = phi i64 [ %847, %957 ], [ %963, %969 ], [ %963, %983 ], [ %963, %981 ], [ %963, %977 ], [ %847, %950 ]
  %988 = phi i1 [ %958, %957 ], [ true, %969 ], [ false, %983 ], [ false, %981 ], [ true, %977 ], [ true, %950 ]
  br i1 %988, label %993, label %989

989:                                              ; preds = %986, %945, %915
  %990 = phi i32 [ %946, %986 ], [ %946, %945 ], [ %913, %915 ]
  %991 = phi i64 [ %987, %986 ], [ %847, %945 ], [ %847, %915 ]
  %992 = phi i64 [ %947, %986 ], [ %947, %945 ], [ %848, %915 ]
  br label %845, !llvm.loop !71

993:                                              ; preds = %986, %912
  %994 = phi i32 [ %913, %912 ], [ %946, %986 ]
  %995 = icmp eq i32 %994, 3
  br i1 %995, label %1000, label %996

996:                                              ; preds = %993
  %997 = load ptr, ptr %11, align 8, !tbaa !20
  %998 = getelementptr inbounds nuw i8, ptr %997, i64 238888
  %999 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %998, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %999, i64 %835) #6, !srcloc !49
  br label %1000

1000:                                             ; preds = %996, %993
  %1001 = phi i64 [ 0, %996 ], [ %836, %993 ]
  %1002 = icmp ne i64 %1001, 0
  br i1 %1002, label %1003, label %1013

1003:                                             ; preds = %1000
  %1004 = load ptr, ptr %11, align 8, !tbaa !20
  %1005 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1004, i64 %8
  %1006 = getelementptr inbounds nuw i8, ptr %1005, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1006, i64 %831) #6, !srcloc !49
  %1007 = load ptr, ptr %11, align 8, !tbaa !20
  %1008 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1007, i64 %8
  %1009 = getelementptr inbounds nuw i8, ptr %1008, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1009, i64 %810) #6, !srcloc !49
  %1010 = add i64 %803, 134216704
  %1011 = icmp ult i64 %1010, %4
  %1012 = add i64 %802, -134216704
  br i1 %1011, label %801, label %1013, !llvm.loop !72

1013:                                             ; preds = %1000, %1003, %794
  %1014 = phi i1 [ false, %794 ], [ %1002, %1003 ], [ %1002, %1000 ]
  br i1 %1014, label %1047, label %1015

1015:                                             ; preds = %1013
  %1016 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %1017 = load ptr, ptr %1016, align 8, !tbaa !22
  %1018 = getelementptr inbounds nuw i8, ptr %1017, i64 4
  %1019 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1018) #6, !srcloc !23
  %1020 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %1021 = load ptr, ptr %1020, align 8, !tbaa !24
  %1022 = add i32 %1019, 1
  %1023 = cmpxchg ptr %1021, i32 %1019, i32 %1022 seq_cst seq_cst, align 4
  %1024 = extractvalue { i32, i1 } %1023, 1
  br i1 %1024, label %1025, label %1030

1025:                                             ; preds = %1015
  %1026 = getelementptr inbounds nuw i8, ptr %1017, i64 12
  store i32 2, ptr %1026, align 4, !tbaa !25
  %1027 = getelementptr inbounds nuw i8, ptr %1017, i64 16
  store i32 %123, ptr %1027, align 8, !tbaa !40
  %1028 = getelementptr inbounds nuw i8, ptr %1017, i64 20
  store i32 0, ptr %1028, align 4, !tbaa !41
  %1029 = getelementptr inbounds nuw i8, ptr %1017, i64 24
  store i64 0, ptr %1029, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1017, i32 %1022) #6, !srcloc !29
  br label %1032

1030:                                             ; preds = %1015
  %1031 = getelementptr inbounds nuw i8, ptr %1017, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1031, i32 1) #6, !srcloc !30
  br label %1032

1032:                                             ; preds = %1030, %1025
  %1033 = getelementptr inbounds nuw i8, ptr %1017, i64 48
  %1034 = load i32, ptr %1033, align 8, !tbaa !31
  %1035 = icmp eq i32 %1034, 0
  br i1 %1035, label %1047, label %1036

1036:                                             ; preds = %1032
  %1037 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1038 = getelementptr inbounds nuw i8, ptr %1017, i64 52
  br label %1039

1039:                                             ; preds = %1042, %1036
  %1040 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1038) #6, !srcloc !33
  %1041 = icmp eq i32 %1040, 0
  br i1 %1041, label %1042, label %1046

1042:                                             ; preds = %1039
  %1043 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1044 = sub i64 %1043, %1037
  %1045 = icmp ult i64 %1044, 5000000000
  br i1 %1045, label %1039, label %1046, !llvm.loop !34

1046:                                             ; preds = %1042, %1039
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1047

1047:                                             ; preds = %1032, %1046, %1013
  %1048 = zext i1 %1014 to i32
  br label %1049

1049:                                             ; preds = %1047, %793
  %1050 = phi i32 [ %1048, %1047 ], [ 1, %793 ]
  %1051 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1050, i32 0, i32 31)
  %1052 = zext i32 %1051 to i64
  %1053 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %1054 = zext i32 %1053 to i64
  %1055 = shl nuw i64 %1054, 32
  %1056 = or disjoint i64 %1055, %1052
  %1057 = zext nneg i32 %12 to i64
  br label %1058

1058:                                             ; preds = %1049, %1058
  %1059 = phi i64 [ %1056, %1049 ], [ %1075, %1058 ]
  %1060 = phi i32 [ 0, %1049 ], [ %1074, %1058 ]
  %1061 = phi i64 [ 0, %1049 ], [ %1073, %1058 ]
  %1062 = and i64 %1059, 15
  %1063 = icmp ult i64 %1059, 16
  %1064 = select i1 %1063, i64 0, i64 16
  %1065 = or disjoint i64 %1064, %1062
  %1066 = icmp samesign ugt i64 %1065, %1057
  %1067 = zext i1 %1066 to i32
  %1068 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1067) #6, !srcloc !73
  %1069 = and i32 %1068, 15
  %1070 = zext nneg i32 %1069 to i64
  %1071 = zext nneg i32 %1060 to i64
  %1072 = shl i64 %1070, %1071
  %1073 = or i64 %1072, %1061
  %1074 = add i32 %1060, 4
  %1075 = lshr i64 %1059, 4
  %1076 = icmp ugt i32 %1068, 15
  br i1 %1076, label %1058, label %1077, !llvm.loop !74

1077:                                             ; preds = %1058
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1078 = icmp ne i64 %1073, 0
  br label %1746

1079:                                             ; preds = %789, %720
  br i1 %590, label %1084, label %1080

1080:                                             ; preds = %1079
  %1081 = getelementptr inbounds nuw i8, ptr %11, i64 100
  %1082 = load i32, ptr %1081, align 4, !tbaa !75
  %1083 = zext i32 %1082 to i64
  br label %1084

1084:                                             ; preds = %1079, %1080
  %1085 = phi i64 [ %1083, %1080 ], [ 1048576, %1079 ]
  %1086 = zext nneg i32 %12 to i64
  %1087 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %1088 = getelementptr inbounds nuw i8, ptr %11, i64 872
  %1089 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %1090 = getelementptr inbounds nuw i8, ptr %11, i64 8
  %1091 = getelementptr inbounds nuw i8, ptr %11, i64 100
  %1092 = shl i64 %0, 1
  %1093 = and i64 %1092, 4294967294
  %1094 = and i64 %0, 4294967295
  %1095 = shl i64 %0, 2
  %1096 = and i64 %1095, 4294967292
  %1097 = mul i64 %0, 3
  %1098 = and i64 %1097, 4294967295
  br label %1099

1099:                                             ; preds = %1708, %1084
  %1100 = phi i64 [ 0, %1084 ], [ %1711, %1708 ]
  %1101 = phi i64 [ 0, %1084 ], [ %1710, %1708 ]
  %1102 = icmp uge i64 %1101, %4
  br i1 %1102, label %1712, label %1103

1103:                                             ; preds = %1099
  %1104 = sub nuw i64 %4, %1101
  %1105 = tail call i64 @llvm.umin.i64(i64 %1104, i64 %1085)
  %1106 = getelementptr inbounds nuw i8, ptr %586, i64 %1101
  br i1 %13, label %1294, label %1107

1107:                                             ; preds = %1103
  %1108 = load i32, ptr %132, align 4, !tbaa !18
  %1109 = sub i32 %123, %1108
  %1110 = load i32, ptr %140, align 8, !tbaa !19
  %1111 = icmp ult i32 %1109, %1110
  %1112 = load ptr, ptr %11, align 8, !tbaa !20
  %1113 = getelementptr inbounds nuw i8, ptr %1112, i64 25088
  %1114 = getelementptr inbounds nuw i8, ptr %1112, i64 38168
  %1115 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1114, i64 %8
  %1116 = select i1 %1111, ptr %1113, ptr %1115
  %1117 = getelementptr inbounds nuw i8, ptr %1116, i64 768
  %1118 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1117, i64 1) #6, !srcloc !58
  %1119 = load i32, ptr %132, align 4, !tbaa !18
  %1120 = sub i32 %123, %1119
  %1121 = load i32, ptr %140, align 8, !tbaa !19
  %1122 = icmp ult i32 %1120, %1121
  %1123 = load ptr, ptr %11, align 8, !tbaa !20
  %1124 = getelementptr inbounds nuw i8, ptr %1123, i64 25088
  %1125 = getelementptr inbounds nuw i8, ptr %1123, i64 38168
  %1126 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1125, i64 %8
  %1127 = select i1 %1122, ptr %1124, ptr %1126
  %1128 = and i64 %1118, 31
  %1129 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1127, i64 %1128
  %1130 = lshr i64 %1118, 5
  br label %1131

1131:                                             ; preds = %1177, %1107
  %1132 = phi i64 [ 0, %1107 ], [ %1178, %1177 ]
  %1133 = phi i64 [ 0, %1107 ], [ %1179, %1177 ]
  %1134 = phi i32 [ 24, %1107 ], [ %1138, %1177 ]
  %1135 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1129) #6, !srcloc !60
  %1136 = icmp eq i64 %1135, %1130
  br i1 %1136, label %1180, label %1137

1137:                                             ; preds = %1131
  %1138 = add i32 %1134, 1
  %1139 = and i32 %1138, 31
  %1140 = icmp eq i32 %1139, 0
  br i1 %1140, label %1141, label %1177

1141:                                             ; preds = %1137
  %1142 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1143 = icmp eq i64 %1133, 0
  %1144 = select i1 %1143, i64 %1142, i64 %1133
  %1145 = and i32 %1138, 992
  %1146 = icmp eq i32 %1145, 0
  br i1 %1146, label %1147, label %1177

1147:                                             ; preds = %1141
  %1148 = load ptr, ptr %1087, align 8, !tbaa !69
  %1149 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1148) #6, !srcloc !33
  %1150 = icmp eq i32 %1149, 0
  br i1 %1150, label %1151, label %1174

1151:                                             ; preds = %1147
  %1152 = sub i64 %1142, %1144
  %1153 = icmp ult i64 %1152, 50000000
  br i1 %1153, label %1174, label %1154

1154:                                             ; preds = %1151
  %1155 = load ptr, ptr %1088, align 8, !tbaa !70
  %1156 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1155) #6, !srcloc !57
  %1157 = icmp eq i64 %1132, 0
  %1158 = select i1 %1157, i64 %1156, i64 %1132
  %1159 = getelementptr inbounds nuw i8, ptr %1155, i64 24
  %1160 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1159) #6, !srcloc !57
  %1161 = icmp ugt i64 %1158, %1160
  br i1 %1161, label %1164, label %1162

1162:                                             ; preds = %1154
  %1163 = getelementptr inbounds nuw i8, ptr %1155, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1163, i64 1) #6, !srcloc !64
  br label %1164

1164:                                             ; preds = %1162, %1154
  %1165 = getelementptr inbounds nuw i8, ptr %1155, i64 16
  %1166 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1165) #6, !srcloc !57
  %1167 = icmp eq i64 %1166, 0
  br i1 %1167, label %1168, label %1174

1168:                                             ; preds = %1164
  %1169 = sub i64 %1156, %1158
  %1170 = icmp ugt i64 %1169, 199999999
  br i1 %1170, label %1171, label %1174

1171:                                             ; preds = %1168
  %1172 = getelementptr inbounds nuw i8, ptr %1155, i64 8
  %1173 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1172) #6, !srcloc !57
  br label %1174

1174:                                             ; preds = %1171, %1168, %1164, %1151, %1147
  %1175 = phi i64 [ %1132, %1147 ], [ %1158, %1171 ], [ %1158, %1168 ], [ %1158, %1164 ], [ %1132, %1151 ]
  %1176 = phi i1 [ true, %1147 ], [ false, %1171 ], [ false, %1168 ], [ true, %1164 ], [ false, %1151 ]
  br i1 %1176, label %1294, label %1177

1177:                                             ; preds = %1174, %1141, %1137
  %1178 = phi i64 [ %1175, %1174 ], [ %1132, %1141 ], [ %1132, %1137 ]
  %1179 = phi i64 [ %1144, %1174 ], [ %1144, %1141 ], [ %1133, %1137 ]
  br label %1131, !llvm.loop !76

1180:                                             ; preds = %1131
  %1181 = getelementptr inbounds nuw i8, ptr %1129, i64 16
  %1182 = load i64, ptr %1181, align 8, !tbaa !77
  %1183 = getelementptr inbounds nuw i8, ptr %1129, i64 8
  %1184 = load i64, ptr %1183, align 8, !tbaa !79
  %1185 = load ptr, ptr %11, align 8, !tbaa !20
  %1186 = getelementptr inbounds nuw i8, ptr %1185, i64 238888
  %1187 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1186, i64 %8
  %1188 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1187) #6, !srcloc !57
  %1189 = icmp eq i64 %1188, 0
  br i1 %1189, label %1190, label %1288

1190:                                             ; preds = %1180
  %1191 = icmp eq i64 %1184, 0
  br i1 %1191, label %1294, label %1192

1192:                                             ; preds = %1190
  %1193 = load ptr, ptr %11, align 8, !tbaa !20
  %1194 = getelementptr inbounds nuw i8, ptr %1193, i64 238888
  %1195 = and i64 %1182, 4294967295
  %1196 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1194, i64 %1195
  %1197 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1196) #6, !srcloc !57
  %1198 = icmp eq i64 %1197, 0
  br i1 %1198, label %1199, label %1283

1199:                                             ; preds = %1192
  %1200 = load i64, ptr %1089, align 8, !tbaa !59
  br label %1201

1201:                                             ; preds = %1280, %1199
  %1202 = phi i64 [ 0, %1199 ], [ %1281, %1280 ]
  %1203 = phi i64 [ 0, %1199 ], [ %1282, %1280 ]
  %1204 = phi i32 [ 24, %1199 ], [ %1217, %1280 ]
  %1205 = load ptr, ptr %11, align 8, !tbaa !20
  %1206 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1205, i64 %1195
  %1207 = getelementptr inbounds nuw i8, ptr %1206, i64 56
  %1208 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1207) #6, !srcloc !60
  %1209 = icmp ult i64 %1208, %1184
  br i1 %1209, label %1210, label %1294

1210:                                             ; preds = %1201
  %1211 = getelementptr inbounds nuw i8, ptr %1206, i64 8
  %1212 = load ptr, ptr %1211, align 8, !tbaa !61
  %1213 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1212) #6, !srcloc !60
  %1214 = icmp ult i64 %1213, %1184
  br i1 %1214, label %1216, label %1215

1215:                                             ; preds = %1210
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1207, i64 %1213) #6, !srcloc !64
  br label %1294

1216:                                             ; preds = %1210
  %1217 = add i32 %1204, 1
  %1218 = and i32 %1217, 31
  %1219 = icmp eq i32 %1218, 0
  br i1 %1219, label %1220, label %1280

1220:                                             ; preds = %1216
  %1221 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1222 = icmp eq i64 %1203, 0
  br i1 %1222, label %1237, label %1223

1223:                                             ; preds = %1220
  %1224 = load ptr, ptr %11, align 8, !tbaa !20
  %1225 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1224, i64 %1195
  %1226 = getelementptr inbounds nuw i8, ptr %1225, i64 27944
  %1227 = getelementptr inbounds nuw i8, ptr %1225, i64 27952
  %1228 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1227) #6, !srcloc !57
  %1229 = add i64 %1228, 2000
  %1230 = icmp ugt i64 %1221, %1229
  br i1 %1230, label %1231, label %1237

1231:                                             ; preds = %1223
  %1232 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1227, i64 %1228, i64 %1221) #6, !srcloc !68
  %1233 = icmp eq i64 %1232, %1228
  br i1 %1233, label %1234, label %1237

1234:                                             ; preds = %1231
  %1235 = tail call i64 @llvm.umax.i64(i64 %1203, i64 %1228)
  %1236 = sub i64 %1221, %1235
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1226, i64 %1236) #6, !srcloc !49
  br label %1237

1237:                                             ; preds = %1234, %1231, %1223, %1220
  %1238 = phi i64 [ %1221, %1220 ], [ %1203, %1223 ], [ %1203, %1231 ], [ %1203, %1234 ]
  %1239 = and i32 %1217, 992
  %1240 = icmp eq i32 %1239, 0
  br i1 %1240, label %1241, label %1280

1241:                                             ; preds = %1237
  %1242 = sub i64 %1221, %1238
  %1243 = load ptr, ptr %1087, align 8, !tbaa !69
  %1244 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1243) #6, !srcloc !33
  %1245 = icmp eq i32 %1244, 0
  br i1 %1245, label %1246, label %1277

1246:                                             ; preds = %1241
  %1247 = icmp ult i64 %1242, 50000000
  br i1 %1247, label %1248, label %1250

1248:                                             ; preds = %1246
  %1249 = icmp ugt i64 %1242, %1200
  br label %1277

1250:                                             ; preds = %1246
  %1251 = load ptr, ptr %1088, align 8, !tbaa !70
  %1252 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1251) #6, !srcloc !57
  %1253 = icmp eq i64 %1202, 0
  %1254 = select i1 %1253, i64 %1252, i64 %1202
  %1255 = getelementptr inbounds nuw i8, ptr %1251, i64 24
  %1256 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1255) #6, !srcloc !57
  %1257 = icmp ugt i64 %1254, %1256
  br i1 %1257, label %1260, label %1258

1258:                                             ; preds = %1250
  %1259 = getelementptr inbounds nuw i8, ptr %1251, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1259, i64 1) #6, !srcloc !64
  br label %1260

1260:                                             ; preds = %1258, %1250
  %1261 = sub i64 %1252, %1254
  %1262 = add i64 %1261, 125000000
  %1263 = tail call i64 @llvm.umin.i64(i64 %1242, i64 %1262)
  %1264 = icmp ugt i64 %1263, %1200
  %1265 = lshr i64 %1242, 5
  %1266 = icmp ugt i64 %1265, %1200
  %1267 = or i1 %1266, %1264
  br i1 %1267, label %1277, label %1268

1268:                                             ; preds = %1260
  %1269 = getelementptr inbounds nuw i8, ptr %1251, i64 16
  %1270 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1269) #6, !srcloc !57
  %1271 = icmp eq i64 %1270, 0
  br i1 %1271, label %1272, label %1277

1272:                                             ; preds = %1268
  %1273 = icmp ugt i64 %1261, 199999999
  br i1 %1273, label %1274, label %1277

1274:                                             ; preds = %1272
  %1275 = getelementptr inbounds nuw i8, ptr %1251, i64 8
  %1276 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1275) #6, !srcloc !57
  br label %1277

1277:                                             ; preds = %1274, %1272, %1268, %1260, %1248, %1241
  %1278 = phi i64 [ %1202, %1248 ], [ %1254, %1260 ], [ %1254, %1274 ], [ %1254, %1272 ], [ %1254, %1268 ], [ %1202, %1241 ]
  %1279 = phi i1 [ %1249, %1248 ], [ true, %1260 ], [ false, %1274 ], [ false, %1272 ], [ true, %1268 ], [ true, %1241 ]
  br i1 %1279, label %1283, label %1280

1280:                                             ; preds = %1277, %1237, %1216
  %1281 = phi i64 [ %1278, %1277 ], [ %1202, %1237 ], [ %1202, %1216 ]
  %1282 = phi i64 [ %1238, %1277 ], [ %1238, %1237 ], [ %1203, %1216 ]
  br label %1201, !llvm.loop !80

1283:                                             ; preds = %1277, %1192
  %1284 = load ptr, ptr %11, align 8, !tbaa !20
  %1285 = getelementptr inbounds nuw i8, ptr %1284, i64 238888
  %1286 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1285, i64 %1195
  %1287 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1286, i64 1) #6, !srcloc !81
  br label %1288

1288:                                             ; preds = %1283, %1180
  %1289 = load ptr, ptr %11, align 8, !tbaa !20
  %1290 = getelementptr inbounds nuw i8, ptr %1289, i64 238888
  %1291 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1290, i64 %8
  %1292 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1291, i64 1) #6, !srcloc !81
  %1293 = add nuw nsw i64 %1130, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1129, i64 %1293) #6, !srcloc !67
  br label %1294

1294:                                             ; preds = %1174, %1201, %1288, %1215, %1190, %1103
  %1295 = phi i64 [ 0, %1103 ], [ %1118, %1215 ], [ -1, %1288 ], [ %1118, %1190 ], [ %1118, %1201 ], [ -1, %1174 ]
  %1296 = trunc i64 %1295 to i32
  %1297 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1296, i32 0, i32 31)
  %1298 = zext i32 %1297 to i64
  %1299 = lshr i64 %1295, 32
  %1300 = trunc nuw i64 %1299 to i32
  %1301 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1300, i32 0, i32 31)
  %1302 = zext i32 %1301 to i64
  %1303 = shl nuw i64 %1302, 32
  %1304 = or disjoint i64 %1303, %1298
  br label %1305

1305:                                             ; preds = %1305, %1294
  %1306 = phi i64 [ %1304, %1294 ], [ %1322, %1305 ]
  %1307 = phi i32 [ 0, %1294 ], [ %1321, %1305 ]
  %1308 = phi i64 [ 0, %1294 ], [ %1320, %1305 ]
  %1309 = and i64 %1306, 15
  %1310 = icmp ult i64 %1306, 16
  %1311 = select i1 %1310, i64 0, i64 16
  %1312 = or disjoint i64 %1311, %1309
  %1313 = icmp samesign ugt i64 %1312, %1086
  %1314 = zext i1 %1313 to i32
  %1315 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1314) #6, !srcloc !73
  %1316 = and i32 %1315, 15
  %1317 = zext nneg i32 %1316 to i64
  %1318 = zext nneg i32 %1307 to i64
  %1319 = shl i64 %1317, %1318
  %1320 = or i64 %1319, %1308
  %1321 = add i32 %1307, 4
  %1322 = lshr i64 %1306, 4
  %1323 = icmp ugt i32 %1315, 15
  br i1 %1323, label %1305, label %1324, !llvm.loop !74

1324:                                             ; preds = %1305
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1325 = icmp eq i64 %1320, -1
  br i1 %1325, label %1712, label %1326

1326:                                             ; preds = %1324
  %1327 = load i32, ptr %132, align 4, !tbaa !18
  %1328 = sub i32 %123, %1327
  %1329 = load i32, ptr %140, align 8, !tbaa !19
  %1330 = icmp ult i32 %1328, %1329
  br i1 %1330, label %1331, label %1333

1331:                                             ; preds = %1326
  %1332 = load ptr, ptr %1090, align 8, !tbaa !82
  br label %1340

1333:                                             ; preds = %1326
  %1334 = load ptr, ptr %11, align 8, !tbaa !20
  %1335 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1334, i64 %8
  %1336 = load ptr, ptr %1335, align 8, !tbaa !83
  %1337 = getelementptr inbounds nuw i8, ptr %1335, i64 32
  %1338 = load i64, ptr %1337, align 8, !tbaa !84
  %1339 = getelementptr inbounds nuw i8, ptr %1336, i64 %1338
  br label %1340

1340:                                             ; preds = %1333, %1331
  %1341 = phi ptr [ %1332, %1331 ], [ %1339, %1333 ]
  %1342 = and i64 %1320, 31
  br i1 %1330, label %1346, label %1343

1343:                                             ; preds = %1340
  %1344 = load i32, ptr %1091, align 4, !tbaa !75
  %1345 = zext i32 %1344 to i64
  br label %1346

1346:                                             ; preds = %1343, %1340
  %1347 = phi i64 [ %1345, %1343 ], [ 1048576, %1340 ]
  %1348 = mul nuw nsw i64 %1347, %1342
  %1349 = getelementptr inbounds nuw i8, ptr %1341, i64 %1348
  %1350 = getelementptr inbounds nuw i8, ptr %119, i64 %1101
  %1351 = ptrtoint ptr %1349 to i64
  %1352 = ptrtoint ptr %1350 to i64
  %1353 = xor i64 %1351, %1352
  %1354 = and i64 %1353, 15
  %1355 = icmp eq i64 %1354, 0
  %1356 = and i64 %1353, 3
  %1357 = icmp eq i64 %1356, 0
  %1358 = select i1 %1357, i64 4, i64 1
  %1359 = select i1 %1355, i64 16, i64 %1358
  %1360 = icmp eq i64 %1359, 1
  %1361 = sub i64 0, %1351
  %1362 = add nsw i64 %1359, -1
  %1363 = and i64 %1362, %1361
  %1364 = tail call i64 @llvm.umin.i64(i64 %1105, i64 %1363)
  %1365 = select i1 %1360, i64 %1105, i64 %1364
  %1366 = sub nsw i64 %1105, %1365
  %1367 = sub nsw i64 0, %1359
  %1368 = and i64 %1366, %1367
  %1369 = getelementptr inbounds nuw i8, ptr %1349, i64 %1365
  %1370 = getelementptr inbounds nuw i8, ptr %1350, i64 %1365
  br i1 %1355, label %1371, label %1411

1371:                                             ; preds = %1346
  %1372 = lshr i64 %1368, 4
  %1373 = icmp samesign ugt i64 %1372, %1086
  br i1 %1373, label %1374, label %1430

1374:                                             ; preds = %1371, %1408
  %1375 = phi i64 [ %1409, %1408 ], [ %1086, %1371 ]
  %1376 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1375
  %1377 = load <4 x i32>, ptr %1376, align 16, !tbaa !45
  %1378 = add nuw nsw i64 %1375, %1094
  %1379 = icmp samesign ult i64 %1378, %1372
  br i1 %1379, label %1380, label %1383

1380:                                             ; preds = %1374
  %1381 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1378
  %1382 = load <4 x i32>, ptr %1381, align 16, !tbaa !45
  br label %1383

1383:                                             ; preds = %1380, %1374
  %1384 = phi <4 x i32> [ %1382, %1380 ], [ zeroinitializer, %1374 ]
  %1385 = add nuw nsw i64 %1375, %1093
  %1386 = icmp samesign ult i64 %1385, %1372
  br i1 %1386, label %1387, label %1390

1387:                                             ; preds = %1383
  %1388 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1385
  %1389 = load <4 x i32>, ptr %1388, align 16, !tbaa !45
  br label %1390

1390:                                             ; preds = %1387, %1383
  %1391 = phi <4 x i32> [ %1389, %1387 ], [ zeroinitializer, %1383 ]
  %1392 = add nuw nsw i64 %1375, %1098
  %1393 = icmp samesign ult i64 %1392, %1372
  br i1 %1393, label %1394, label %1397

1394:                                             ; preds = %1390
  %1395 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1392
  %1396 = load <4 x i32>, ptr %1395, align 16, !tbaa !45
  br label %1397

1397:                                             ; preds = %1394, %1390
  %1398 = phi <4 x i32> [ %1396, %1394 ], [ zeroinitializer, %1390 ]
  %1399 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1375
  store <4 x i32> %1377, ptr %1399, align 16, !tbaa !45
  br i1 %1379, label %1400, label %1402

1400:                                             ; preds = %1397
  %1401 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1378
  store <4 x i32> %1384, ptr %1401, align 16, !tbaa !45
  br label %1402

1402:                                             ; preds = %1400, %1397
  br i1 %1386, label %1403, label %1405

1403:                                             ; preds = %1402
  %1404 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1385
  store <4 x i32> %1391, ptr %1404, align 16, !tbaa !45
  br label %1405

1405:                                             ; preds = %1403, %1402
  br i1 %1393, label %1406, label %1408

1406:                                             ; preds = %1405
  %1407 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1392
  store <4 x i32> %1398, ptr %1407, align 16, !tbaa !45
  br label %1408

1408:                                             ; preds = %1406, %1405
  %1409 = add nuw nsw i64 %1375, %1096
  %1410 = icmp samesign ult i64 %1409, %1372
  br i1 %1410, label %1374, label %1430, !llvm.loop !46

1411:                                             ; preds = %1346
  %1412 = lshr i64 %1368, 2
  %1413 = icmp samesign ugt i64 %1412, %1086
  br i1 %1413, label %1414, label %1430

1414:                                             ; preds = %1411, %1424
  %1415 = phi i64 [ %1428, %1424 ], [ %1086, %1411 ]
  %1416 = getelementptr inbounds nuw i32, ptr %1370, i64 %1415
  %1417 = load i32, ptr %1416, align 4, !tbaa !3
  %1418 = add nuw nsw i64 %1415, %1094
  %1419 = icmp samesign ult i64 %1418, %1412
  br i1 %1419, label %1420, label %1424

1420:                                             ; preds = %1414
  %1421 = getelementptr inbounds nuw i32, ptr %1370, i64 %1418
  %1422 = getelementptr inbounds nuw i32, ptr %1369, i64 %1415
  %1423 = load i32, ptr %1421, align 4, !tbaa !3
  store i32 %1417, ptr %1422, align 4, !tbaa !3
  br label %1424

1424:                                             ; preds = %1420, %1414
  %1425 = phi i64 [ %1418, %1420 ], [ %1415, %1414 ]
  %1426 = phi i32 [ %1423, %1420 ], [ %1417, %1414 ]
  %1427 = getelementptr inbounds nuw i32, ptr %1369, i64 %1425
  store i32 %1426, ptr %1427, align 4, !tbaa !3
  %1428 = add nuw nsw i64 %1415, %1093
  %1429 = icmp samesign ult i64 %1428, %1412
  br i1 %1429, label %1414, label %1430, !llvm.loop !47

1430:                                             ; preds = %1424, %1408, %1411, %1371
  %1431 = sub nsw i64 %1105, %1368
  %1432 = icmp ugt i64 %1431, %1086
  br i1 %1432, label %1433, label %1443

1433:                                             ; preds = %1430, %1433
  %1434 = phi i64 [ %1441, %1433 ], [ %1086, %1430 ]
  %1435 = icmp ult i64 %1434, %1365
  %1436 = select i1 %1435, i64 0, i64 %1368
  %1437 = add i64 %1436, %1434
  %1438 = getelementptr inbounds nuw i8, ptr %1350, i64 %1437
  %1439 = load i8, ptr %1438, align 1, !tbaa !45
  %1440 = getelementptr inbounds nuw i8, ptr %1349, i64 %1437
  store i8 %1439, ptr %1440, align 1, !tbaa !45
  %1441 = add i64 %1434, %1094
  %1442 = icmp ult i64 %1441, %1431
  br i1 %1442, label %1433, label %1443, !llvm.loop !48

1443:                                             ; preds = %1433, %1430
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %1678, label %1444

1444:                                             ; preds = %1443
  %1445 = icmp eq i64 %1105, 0
  br i1 %1445, label %1662, label %1446

1446:                                             ; preds = %1444
  %1447 = ptrtoint ptr %1106 to i64
  %1448 = add i64 %1100, %4
  %1449 = tail call i64 @llvm.umin.i64(i64 %1085, i64 %1448)
  br label %1450

1450:                                             ; preds = %1652, %1446
  %1451 = phi i64 [ %1449, %1446 ], [ %1661, %1652 ]
  %1452 = phi i64 [ 0, %1446 ], [ %1659, %1652 ]
  %1453 = tail call i64 @llvm.umin.i64(i64 %1451, i64 134216704)
  %1454 = trunc nuw nsw i64 %1453 to i32
  %1455 = add nuw nsw i32 %1454, 4194271
  %1456 = udiv i32 %1455, 4194272
  %1457 = tail call i32 @llvm.umax.i32(i32 %1456, i32 1)
  %1458 = sub nuw nsw i64 %1105, %1452
  %1459 = tail call i64 @llvm.umin.i64(i64 %1458, i64 134216704)
  %1460 = trunc nuw nsw i64 %1459 to i32
  %1461 = add nuw nsw i32 %1460, 4194271
  %1462 = udiv i32 %1461, 4194272
  %1463 = load ptr, ptr %11, align 8, !tbaa !20
  %1464 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1463, i64 %8
  %1465 = load ptr, ptr %1464, align 8, !tbaa !39
  %1466 = getelementptr inbounds nuw i8, ptr %1464, i64 24
  %1467 = load ptr, ptr %1466, align 8, !tbaa !55
  %1468 = getelementptr inbounds nuw i8, ptr %1464, i64 32
  %1469 = load i64, ptr %1468, align 8, !tbaa !21
  %1470 = getelementptr inbounds nuw i8, ptr %1464, i64 40
  %1471 = getelementptr inbounds nuw i8, ptr %1464, i64 56
  %1472 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1471) #6, !srcloc !57
  %1473 = getelementptr inbounds nuw i8, ptr %1464, i64 48
  %1474 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1473) #6, !srcloc !57
  %1475 = load ptr, ptr %11, align 8, !tbaa !20
  %1476 = getelementptr inbounds nuw i8, ptr %1475, i64 238888
  %1477 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1476, i64 %8
  %1478 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1477) #6, !srcloc !57
  %1479 = icmp eq i64 %1478, 0
  %1480 = zext nneg i32 %1462 to i64
  %1481 = shl nuw nsw i64 %1480, 5
  %1482 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1470, i64 %1481) #6, !srcloc !58
  %1483 = shl nuw nsw i32 %1462, 5
  %1484 = zext nneg i32 %1483 to i64
  %1485 = add i64 %1482, %1484
  %1486 = select i1 %1479, i32 0, i32 4
  %1487 = load i64, ptr %1089, align 8, !tbaa !59
  %1488 = sub i64 %1485, %1472
  %1489 = icmp ult i64 %1488, %1469
  %1490 = sub i64 %1485, %1469
  %1491 = add i64 %1490, 32
  %1492 = add i64 %1469, -1
  %1493 = icmp eq i64 %1474, %1482
  br label %1494

1494:                                             ; preds = %1638, %1450
  %1495 = phi i32 [ %1486, %1450 ], [ %1639, %1638 ]
  %1496 = phi i64 [ 0, %1450 ], [ %1640, %1638 ]
  %1497 = phi i64 [ 0, %1450 ], [ %1641, %1638 ]
  %1498 = phi i32 [ 24, %1450 ], [ %1565, %1638 ]
  %1499 = icmp slt i32 %1495, 2
  br i1 %1499, label %1500, label %1553

1500:                                             ; preds = %1494
  br i1 %1489, label %1501, label %1502

1501:                                             ; preds = %1513, %1502, %1500
  br label %1520

1502:                                             ; preds = %1500
  %1503 = load ptr, ptr %11, align 8, !tbaa !20
  %1504 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1503, i64 %8
  %1505 = getelementptr inbounds nuw i8, ptr %1504, i64 56
  %1506 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1505) #6, !srcloc !60
  %1507 = icmp ult i64 %1506, %1491
  br i1 %1507, label %1508, label %1501

1508:                                             ; preds = %1502
  %1509 = getelementptr inbounds nuw i8, ptr %1504, i64 8
  %1510 = load ptr, ptr %1509, align 8, !tbaa !61
  %1511 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1510) #6, !srcloc !60
  %1512 = icmp ult i64 %1511, %1491
  br i1 %1512, label %1514, label %1513

1513:                                             ; preds = %1508
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1505, i64 %1511) #6, !srcloc !64
  br label %1501

1514:                                             ; preds = %1508
  %1515 = icmp eq i32 %1495, 0
  br i1 %1515, label %1516, label %1553

1516:                                             ; preds = %1514
  %1517 = load ptr, ptr %11, align 8, !tbaa !20
  %1518 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1517, i64 %8
  %1519 = getelementptr inbounds nuw i8, ptr %1518, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1519, i64 1) #6, !srcloc !49
  br label %1553

1520:                                             ; preds = %1501, %1520
  %1521 = phi i32 [ %1551, %1520 ], [ 0, %1501 ]
  %1522 = shl i32 %1521, 5
  %1523 = zext i32 %1522 to i64
  %1524 = add i64 %1482, %1523
  %1525 = and i64 %1524, %1492
  %1526 = zext nneg i32 %1521 to i64
  %1527 = mul nuw nsw i64 %1526, 4194272
  %1528 = add nuw nsw i64 %1527, %1452
  %1529 = sub nsw i64 %1105, %1528
  %1530 = tail call i64 @llvm.umin.i64(i64 %1529, i64 4194272)
  %1531 = trunc nuw nsw i64 %1530 to i32
  %1532 = add i64 %1528, %1447
  %1533 = add i64 %1528, %1351
  %1534 = add nsw i32 %1531, -1
  %1535 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %1534, i64 1
  %1536 = trunc i64 %1533 to i32
  %1537 = insertelement <4 x i32> %1535, i32 %1536, i64 3
  %1538 = lshr i64 %1533, 32
  %1539 = trunc nuw i64 %1538 to i32
  %1540 = trunc i64 %1532 to i32
  %1541 = lshr i64 %1532, 32
  %1542 = trunc nuw i64 %1541 to i32
  %1543 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %1539, i64 0
  %1544 = insertelement <4 x i32> %1543, i32 %1540, i64 1
  %1545 = insertelement <4 x i32> %1544, i32 %1542, i64 2
  %1546 = icmp samesign ult i32 %1521, %1462
  %1547 = select i1 %1546, <4 x i32> %1537, <4 x i32> zeroinitializer
  %1548 = select i1 %1546, <4 x i32> %1545, <4 x i32> zeroinitializer
  %1549 = getelementptr inbounds nuw i8, ptr %1465, i64 %1525
  store <4 x i32> %1547, ptr %1549, align 16, !tbaa !45
  %1550 = getelementptr inbounds nuw i8, ptr %1549, i64 16
  store <4 x i32> %1548, ptr %1550, align 16, !tbaa !45
  %1551 = add nuw nsw i32 %1521, 1
  %1552 = icmp eq i32 %1551, %1457
  br i1 %1552, label %1553, label %1520, !llvm.loop !65

1553:                                             ; preds = %1520, %1516, %1514, %1494
  %1554 = phi i32 [ %1495, %1494 ], [ 1, %1514 ], [ 1, %1516 ], [ 2, %1520 ]
  %1555 = icmp eq i32 %1554, 2
  br i1 %1555, label %1556, label %1561

1556:                                             ; preds = %1553
  br i1 %1493, label %1560, label %1557

1557:                                             ; preds = %1556
  %1558 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1473) #6, !srcloc !57
  %1559 = icmp eq i64 %1558, %1482
  br i1 %1559, label %1560, label %1561

1560:                                             ; preds = %1557, %1556
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %1467, i64 %1485) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1473, i64 %1485) #6, !srcloc !67
  br label %1561

1561:                                             ; preds = %1560, %1557, %1553
  %1562 = phi i32 [ 3, %1560 ], [ %1554, %1553 ], [ 2, %1557 ]
  %1563 = icmp samesign ugt i32 %1562, 2
  br i1 %1563, label %1642, label %1564

1564:                                             ; preds = %1561
  %1565 = add i32 %1498, 1
  %1566 = and i32 %1565, 31
  %1567 = icmp eq i32 %1566, 0
  br i1 %1567, label %1568, label %1638

1568:                                             ; preds = %1564
  %1569 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1570 = icmp eq i64 %1497, 0
  br i1 %1570, label %1594, label %1571

1571:                                             ; preds = %1568
  %1572 = icmp eq i32 %1562, 1
  br i1 %1572, label %1573, label %1587

1573:                                             ; preds = %1571
  %1574 = load ptr, ptr %11, align 8, !tbaa !20
  %1575 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1574, i64 %8
  %1576 = getelementptr inbounds nuw i8, ptr %1575, i64 27944
  %1577 = getelementptr inbounds nuw i8, ptr %1575, i64 27952
  %1578 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1577) #6, !srcloc !57
  %1579 = add i64 %1578, 2000
  %1580 = icmp ugt i64 %1569, %1579
  br i1 %1580, label %1581, label %1587

1581:                                             ; preds = %1573
  %1582 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1577, i64 %1578, i64 %1569) #6, !srcloc !68
  %1583 = icmp eq i64 %1582, %1578
  br i1 %1583, label %1584, label %1587

1584:                                             ; preds = %1581
  %1585 = tail call i64 @llvm.umax.i64(i64 %1497, i64 %1578)
  %1586 = sub i64 %1569, %1585
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1576, i64 %1586) #6, !srcloc !49
  br label %1587

1587:                                             ; preds = %1584, %1581, %1573, %1571
  %1588 = load ptr, ptr %11, align 8, !tbaa !20
  %1589 = getelementptr inbounds nuw i8, ptr %1588, i64 238888
  %1590 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1589, i64 %8
  %1591 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1590) #6, !srcloc !57
  %1592 = icmp eq i64 %1591, 0
  %1593 = select i1 %1592, i32 %1562, i32 4
  br label %1594

1594:                                             ; preds = %1587, %1568
  %1595 = phi i32 [ %1562, %1568 ], [ %1593, %1587 ]
  %1596 = phi i64 [ %1569, %1568 ], [ %1497, %1587 ]
  %1597 = and i32 %1565, 992
  %1598 = icmp eq i32 %1597, 0
  br i1 %1598, label %1599, label %1638

1599:                                             ; preds = %1594
  %1600 = sub i64 %1569, %1596
  %1601 = load ptr, ptr %1087, align 8, !tbaa !69
  %1602 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1601) #6, !srcloc !33
  %1603 = icmp eq i32 %1602, 0
  br i1 %1603, label %1604, label %1635

1604:                                             ; preds = %1599
  %1605 = icmp ult i64 %1600, 50000000
  br i1 %1605, label %1606, label %1608

1606:                                             ; preds = %1604
  %1607 = icmp ugt i64 %1600, %1487
  br label %1635

1608:                                             ; preds = %1604
  %1609 = load ptr, ptr %1088, align 8, !tbaa !70
  %1610 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1609) #6, !srcloc !57
  %1611 = icmp eq i64 %1496, 0
  %1612 = select i1 %1611, i64 %1610, i64 %1496
  %1613 = getelementptr inbounds nuw i8, ptr %1609, i64 24
  %1614 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1613) #6, !srcloc !57
  %1615 = icmp ugt i64 %1612, %1614
  br i1 %1615, label %1618, label %1616

1616:                                             ; preds = %1608
  %1617 = getelementptr inbounds nuw i8, ptr %1609, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1617, i64 1) #6, !srcloc !64
  br label %1618

1618:                                             ; preds = %1616, %1608
  %1619 = sub i64 %1610, %1612
  %1620 = add i64 %1619, 125000000
  %1621 = tail call i64 @llvm.umin.i64(i64 %1600, i64 %1620)
  %1622 = icmp ugt i64 %1621, %1487
  %1623 = lshr i64 %1600, 5
  %1624 = icmp ugt i64 %1623, %1487
  %1625 = or i1 %1624, %1622
  br i1 %1625, label %1635, label %1626

1626:                                             ; preds = %1618
  %1627 = getelementptr inbounds nuw i8, ptr %1609, i64 16
  %1628 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1627) #6, !srcloc !57
  %1629 = icmp eq i64 %1628, 0
  br i1 %1629, label %1630, label %1635

1630:                                             ; preds = %1626
  %1631 = icmp ugt i64 %1619, 199999999
  br i1 %1631, label %1632, label %1635

1632:                                             ; preds = %1630
  %1633 = getelementptr inbounds nuw i8, ptr %1609, i64 8
  %1634 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1633) #6, !srcloc !57
  br label %1635

1635:                                             ; preds = %1632, %1630, %1626, %1618, %1606, %1599
  %1636 = phi i64 [ %1496, %1606 ], [ %1612, %1618 ], [ %1612, %1632 ], [ %1612, %1630 ], [ %1612, %1626 ], [ %1496, %1599 ]
  %1637 = phi i1 [ %1607, %1606 ], [ true, %1618 ], [ false, %1632 ], [ false, %1630 ], [ true, %1626 ], [ true, %1599 ]
  br i1 %1637, label %1642, label %1638

1638:                                             ; preds = %1635, %1594, %1564
  %1639 = phi i32 [ %1595, %1635 ], [ %1595, %1594 ], [ %1562, %1564 ]
  %1640 = phi i64 [ %1636, %1635 ], [ %1496, %1594 ], [ %1496, %1564 ]
  %1641 = phi i64 [ %1596, %1635 ], [ %1596, %1594 ], [ %1497, %1564 ]
  br label %1494, !llvm.loop !71

1642:                                             ; preds = %1635, %1561
  %1643 = phi i32 [ %1562, %1561 ], [ %1595, %1635 ]
  %1644 = icmp eq i32 %1643, 3
  br i1 %1644, label %1649, label %1645

1645:                                             ; preds = %1642
  %1646 = load ptr, ptr %11, align 8, !tbaa !20
  %1647 = getelementptr inbounds nuw i8, ptr %1646, i64 238888
  %1648 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1647, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1648, i64 %1484) #6, !srcloc !49
  br label %1649

1649:                                             ; preds = %1645, %1642
  %1650 = phi i64 [ 0, %1645 ], [ %1485, %1642 ]
  %1651 = icmp eq i64 %1650, 0
  br i1 %1651, label %1662, label %1652

1652:                                             ; preds = %1649
  %1653 = load ptr, ptr %11, align 8, !tbaa !20
  %1654 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1653, i64 %8
  %1655 = getelementptr inbounds nuw i8, ptr %1654, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1655, i64 %1480) #6, !srcloc !49
  %1656 = load ptr, ptr %11, align 8, !tbaa !20
  %1657 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1656, i64 %8
  %1658 = getelementptr inbounds nuw i8, ptr %1657, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1658, i64 %1459) #6, !srcloc !49
  %1659 = add nuw nsw i64 %1452, 134216704
  %1660 = icmp samesign ult i64 %1659, %1105
  %1661 = add nsw i64 %1451, -134216704
  br i1 %1660, label %1450, label %1662, !llvm.loop !72

1662:                                             ; preds = %1652, %1649, %1444
  %1663 = phi i64 [ 0, %1444 ], [ %1650, %1649 ], [ %1650, %1652 ]
  %1664 = load i32, ptr %132, align 4, !tbaa !18
  %1665 = sub i32 %123, %1664
  %1666 = load i32, ptr %140, align 8, !tbaa !19
  %1667 = icmp ult i32 %1665, %1666
  %1668 = load ptr, ptr %11, align 8, !tbaa !20
  %1669 = getelementptr inbounds nuw i8, ptr %1668, i64 25088
  %1670 = getelementptr inbounds nuw i8, ptr %1668, i64 38168
  %1671 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1670, i64 %8
  %1672 = select i1 %1667, ptr %1669, ptr %1671
  %1673 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1672, i64 %1342
  %1674 = getelementptr inbounds nuw i8, ptr %1673, i64 8
  store i64 %1663, ptr %1674, align 8, !tbaa !79
  %1675 = getelementptr inbounds nuw i8, ptr %1673, i64 16
  store i64 %8, ptr %1675, align 8, !tbaa !77
  %1676 = lshr i64 %1320, 5
  %1677 = add nuw nsw i64 %1676, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1673, i64 %1677) #6, !srcloc !67
  br label %1678

1678:                                             ; preds = %1662, %1443
  %1679 = phi i64 [ %1663, %1662 ], [ 0, %1443 ]
  %1680 = trunc i64 %1679 to i32
  %1681 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1680, i32 0, i32 31)
  %1682 = zext i32 %1681 to i64
  %1683 = lshr i64 %1679, 32
  %1684 = trunc nuw i64 %1683 to i32
  %1685 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1684, i32 0, i32 31)
  %1686 = zext i32 %1685 to i64
  %1687 = shl nuw i64 %1686, 32
  %1688 = or disjoint i64 %1687, %1682
  br label %1689

1689:                                             ; preds = %1689, %1678
  %1690 = phi i64 [ %1688, %1678 ], [ %1706, %1689 ]
  %1691 = phi i32 [ 0, %1678 ], [ %1705, %1689 ]
  %1692 = phi i64 [ 0, %1678 ], [ %1704, %1689 ]
  %1693 = and i64 %1690, 15
  %1694 = icmp ult i64 %1690, 16
  %1695 = select i1 %1694, i64 0, i64 16
  %1696 = or disjoint i64 %1695, %1693
  %1697 = icmp samesign ugt i64 %1696, %1086
  %1698 = zext i1 %1697 to i32
  %1699 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1698) #6, !srcloc !73
  %1700 = and i32 %1699, 15
  %1701 = zext nneg i32 %1700 to i64
  %1702 = zext nneg i32 %1691 to i64
  %1703 = shl i64 %1701, %1702
  %1704 = or i64 %1703, %1692
  %1705 = add i32 %1691, 4
  %1706 = lshr i64 %1690, 4
  %1707 = icmp ugt i32 %1699, 15
  br i1 %1707, label %1689, label %1708, !llvm.loop !74

1708:                                             ; preds = %1689
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1709 = icmp eq i64 %1704, 0
  %1710 = add i64 %1101, %1085
  %1711 = sub i64 %1100, %1085
  br i1 %1709, label %1712, label %1099, !llvm.loop !85

1712:                                             ; preds = %1324, %1099, %1708
  %1713 = or i1 %13, %1102
  br i1 %1713, label %1746, label %1714

1714:                                             ; preds = %1712
  %1715 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %1716 = load ptr, ptr %1715, align 8, !tbaa !22
  %1717 = getelementptr inbounds nuw i8, ptr %1716, i64 4
  %1718 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1717) #6, !srcloc !23
  %1719 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %1720 = load ptr, ptr %1719, align 8, !tbaa !24
  %1721 = add i32 %1718, 1
  %1722 = cmpxchg ptr %1720, i32 %1718, i32 %1721 seq_cst seq_cst, align 4
  %1723 = extractvalue { i32, i1 } %1722, 1
  br i1 %1723, label %1724, label %1729

1724:                                             ; preds = %1714
  %1725 = getelementptr inbounds nuw i8, ptr %1716, i64 12
  store i32 2, ptr %1725, align 4, !tbaa !25
  %1726 = getelementptr inbounds nuw i8, ptr %1716, i64 16
  store i32 %123, ptr %1726, align 8, !tbaa !40
  %1727 = getelementptr inbounds nuw i8, ptr %1716, i64 20
  store i32 0, ptr %1727, align 4, !tbaa !41
  %1728 = getelementptr inbounds nuw i8, ptr %1716, i64 24
  store i64 0, ptr %1728, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1716, i32 %1721) #6, !srcloc !29
  br label %1731

1729:                                             ; preds = %1714
  %1730 = getelementptr inbounds nuw i8, ptr %1716, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1730, i32 1) #6, !srcloc !30
  br label %1731

1731:                                             ; preds = %1729, %1724
  %1732 = getelementptr inbounds nuw i8, ptr %1716, i64 48
  %1733 = load i32, ptr %1732, align 8, !tbaa !31
  %1734 = icmp eq i32 %1733, 0
  br i1 %1734, label %2142, label %1735

1735:                                             ; preds = %1731
  %1736 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1737 = getelementptr inbounds nuw i8, ptr %1716, i64 52
  br label %1738

1738:                                             ; preds = %1741, %1735
  %1739 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1737) #6, !srcloc !33
  %1740 = icmp eq i32 %1739, 0
  br i1 %1740, label %1741, label %1745

1741:                                             ; preds = %1738
  %1742 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1743 = sub i64 %1742, %1736
  %1744 = icmp ult i64 %1743, 5000000000
  br i1 %1744, label %1738, label %1745, !llvm.loop !34

1745:                                             ; preds = %1741, %1738
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2142

1746:                                             ; preds = %1712, %1077
  %1747 = phi i1 [ %1078, %1077 ], [ %1102, %1712 ]
  br i1 %1747, label %1748, label %2142

1748:                                             ; preds = %719, %1746
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %2112, label %1749

1749:                                             ; preds = %1748
  %1750 = load i32, ptr %132, align 4, !tbaa !18
  %1751 = sub i32 %123, %1750
  %1752 = load i32, ptr %140, align 8, !tbaa !19
  %1753 = icmp ult i32 %1751, %1752
  br i1 %1753, label %1754, label %1783

1754:                                             ; preds = %1749
  %1755 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %1756 = zext nneg i32 %1751 to i64
  %1757 = shl nuw i64 1, %1756
  %1758 = load i64, ptr %1755, align 8, !tbaa !44
  %1759 = and i64 %1758, %1757
  %1760 = icmp eq i64 %1759, 0
  br i1 %1760, label %2072, label %1761

1761:                                             ; preds = %1754
  %1762 = load ptr, ptr %11, align 8, !tbaa !20
  %1763 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1762, i64 %8
  %1764 = getelementptr inbounds nuw i8, ptr %1763, i64 48
  %1765 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1764) #6, !srcloc !57
  %1766 = load ptr, ptr %11, align 8, !tbaa !20
  %1767 = getelementptr inbounds nuw i8, ptr %1766, i64 238888
  %1768 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1767, i64 %8
  %1769 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1768) #6, !srcloc !57
  %1770 = icmp eq i64 %1769, 0
  %1771 = load ptr, ptr %11, align 8, !tbaa !20
  %1772 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1771, i64 %8
  %1773 = getelementptr inbounds nuw i8, ptr %1772, i64 56
  %1774 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1773) #6, !srcloc !60
  %1775 = icmp ult i64 %1774, %1765
  br i1 %1775, label %1776, label %1782

1776:                                             ; preds = %1761
  %1777 = getelementptr inbounds nuw i8, ptr %1772, i64 8
  %1778 = load ptr, ptr %1777, align 8, !tbaa !61
  %1779 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1778) #6, !srcloc !60
  %1780 = icmp ult i64 %1779, %1765
  br i1 %1780, label %1783, label %1781

1781:                                             ; preds = %1776
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1773, i64 %1779) #6, !srcloc !64
  br label %1782

1782:                                             ; preds = %1781, %1761
  br i1 %1770, label %2072, label %1783

1783:                                             ; preds = %1782, %1776, %1749
  %1784 = load i32, ptr %154, align 8
  %1785 = icmp eq i32 %1784, 0
  %1786 = select i1 %153, i1 %1785, i1 false
  br i1 %1786, label %1787, label %1792

1787:                                             ; preds = %1783
  %1788 = load i32, ptr %132, align 4, !tbaa !18
  %1789 = sub i32 %123, %1788
  %1790 = load i32, ptr %140, align 8, !tbaa !19
  %1791 = icmp ult i32 %1789, %1790
  br i1 %1791, label %1975, label %1792

1792:                                             ; preds = %1787, %1783
  %1793 = load ptr, ptr %11, align 8, !tbaa !20
  %1794 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1793, i64 %8
  %1795 = load ptr, ptr %1794, align 8, !tbaa !39
  %1796 = getelementptr inbounds nuw i8, ptr %1794, i64 24
  %1797 = load ptr, ptr %1796, align 8, !tbaa !55
  %1798 = getelementptr inbounds nuw i8, ptr %1794, i64 32
  %1799 = load i64, ptr %1798, align 8, !tbaa !21
  %1800 = getelementptr inbounds nuw i8, ptr %1794, i64 40
  %1801 = getelementptr inbounds nuw i8, ptr %1794, i64 56
  %1802 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1801) #6, !srcloc !57
  %1803 = getelementptr inbounds nuw i8, ptr %1794, i64 48
  %1804 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1803) #6, !srcloc !57
  %1805 = load ptr, ptr %11, align 8, !tbaa !20
  %1806 = getelementptr inbounds nuw i8, ptr %1805, i64 238888
  %1807 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1806, i64 %8
  %1808 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1807) #6, !srcloc !57
  %1809 = icmp eq i64 %1808, 0
  %1810 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1800, i64 32) #6, !srcloc !58
  %1811 = add i64 %1810, 32
  %1812 = select i1 %1809, i32 0, i32 4
  %1813 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %1814 = load i64, ptr %1813, align 8, !tbaa !59
  %1815 = sub i64 %1811, %1802
  %1816 = icmp ult i64 %1815, %1799
  %1817 = sub i64 %1811, %1799
  %1818 = add i64 %1817, 32
  %1819 = add i64 %1799, -1
  %1820 = and i64 %1810, %1819
  %1821 = icmp eq i32 %122, 0
  %1822 = ptrtoint ptr %152 to i64
  %1823 = trunc i64 %1822 to i32
  %1824 = insertelement <4 x i32> <i32 1577058314, i32 poison, i32 poison, i32 poison>, i32 %1823, i64 1
  %1825 = lshr i64 %1822, 32
  %1826 = trunc nuw i64 %1825 to i32
  %1827 = insertelement <4 x i32> %1824, i32 %1826, i64 2
  %1828 = trunc i64 %6 to i32
  %1829 = insertelement <4 x i32> %1827, i32 %1828, i64 3
  %1830 = lshr i64 %6, 32
  %1831 = trunc nuw i64 %1830 to i32
  %1832 = insertelement <4 x i32> <i32 poison, i32 0, i32 0, i32 0>, i32 %1831, i64 0
  %1833 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %1823, i64 1
  %1834 = insertelement <4 x i32> %1833, i32 %1826, i64 2
  %1835 = insertelement <4 x i32> %1834, i32 %1828, i64 3
  %1836 = add i64 %1822, 4
  %1837 = trunc i64 %1836 to i32
  %1838 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %1837, i64 1
  %1839 = lshr i64 %1836, 32
  %1840 = trunc nuw i64 %1839 to i32
  %1841 = insertelement <4 x i32> %1838, i32 %1840, i64 2
  %1842 = insertelement <4 x i32> %1841, i32 %1831, i64 3
  %1843 = getelementptr inbounds nuw i8, ptr %1795, i64 %1820
  %1844 = getelementptr inbounds nuw i8, ptr %1843, i64 16
  %1845 = icmp eq i64 %1804, %1810
  %1846 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %1847 = getelementptr inbounds nuw i8, ptr %11, i64 872
  %1848 = select i1 %1821, <4 x i32> %1835, <4 x i32> %1829
  %1849 = select i1 %1821, <4 x i32> %1842, <4 x i32> %1832
  br label %1850

1850:                                             ; preds = %1961, %1792
  %1851 = phi i32 [ %1812, %1792 ], [ %1962, %1961 ]
  %1852 = phi i64 [ 0, %1792 ], [ %1963, %1961 ]
  %1853 = phi i64 [ 0, %1792 ], [ %1964, %1961 ]
  %1854 = phi i32 [ 24, %1792 ], [ %1888, %1961 ]
  %1855 = icmp slt i32 %1851, 2
  br i1 %1855, label %1856, label %1876

1856:                                             ; preds = %1850
  br i1 %1816, label %1875, label %1857

1857:                                             ; preds = %1856
  %1858 = load ptr, ptr %11, align 8, !tbaa !20
  %1859 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1858, i64 %8
  %1860 = getelementptr inbounds nuw i8, ptr %1859, i64 56
  %1861 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1860) #6, !srcloc !60
  %1862 = icmp ult i64 %1861, %1818
  br i1 %1862, label %1863, label %1875

1863:                                             ; preds = %1857
  %1864 = getelementptr inbounds nuw i8, ptr %1859, i64 8
  %1865 = load ptr, ptr %1864, align 8, !tbaa !61
  %1866 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1865) #6, !srcloc !60
  %1867 = icmp ult i64 %1866, %1818
  br i1 %1867, label %1869, label %1868

1868:                                             ; preds = %1863
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1860, i64 %1866) #6, !srcloc !64
  br label %1875

1869:                                             ; preds = %1863
  %1870 = icmp eq i32 %1851, 0
  br i1 %1870, label %1871, label %1876

1871:                                             ; preds = %1869
  %1872 = load ptr, ptr %11, align 8, !tbaa !20
  %1873 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1872, i64 %8
  %1874 = getelementptr inbounds nuw i8, ptr %1873, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1874, i64 1) #6, !srcloc !49
  br label %1876

1875:                                             ; preds = %1868, %1857, %1856
  store <4 x i32> %1848, ptr %1843, align 16, !tbaa !45
  store <4 x i32> %1849, ptr %1844, align 16, !tbaa !45
  br label %1876, !llvm.loop !93

1876:                                             ; preds = %1875, %1871, %1869, %1850
  %1877 = phi i32 [ %1851, %1850 ], [ 1, %1869 ], [ 1, %1871 ], [ 2, %1875 ]
  %1878 = icmp eq i32 %1877, 2
  br i1 %1878, label %1879, label %1884

1879:                                             ; preds = %1876
  br i1 %1845, label %1883, label %1880

1880:                                             ; preds = %1879
  %1881 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1803) #6, !srcloc !57
  %1882 = icmp eq i64 %1881, %1810
  br i1 %1882, label %1883, label %1884

1883:                                             ; preds = %1880, %1879
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %1797, i64 %1811) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1803, i64 %1811) #6, !srcloc !67
  br label %1884

1884:                                             ; preds = %1883, %1880, %1876
  %1885 = phi i32 [ 3, %1883 ], [ %1877, %1876 ], [ 2, %1880 ]
  %1886 = icmp samesign ugt i32 %1885, 2
  br i1 %1886, label %1965, label %1887

1887:                                             ; preds = %1884
  %1888 = add i32 %1854, 1
  %1889 = and i32 %1888, 31
  %1890 = icmp eq i32 %1889, 0
  br i1 %1890, label %1891, label %1961

1891:                                             ; preds = %1887
  %1892 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1893 = icmp eq i64 %1853, 0
  br i1 %1893, label %1917, label %1894

1894:                                             ; preds = %1891
  %1895 = icmp eq i32 %1885, 1
  br i1 %1895, label %1896, label %1910

1896:                                             ; preds = %1894
  %1897 = load ptr, ptr %11, align 8, !tbaa !20
  %1898 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1897, i64 %8
  %1899 = getelementptr inbounds nuw i8, ptr %1898, i64 27944
  %1900 = getelementptr inbounds nuw i8, ptr %1898, i64 27952
  %1901 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1900) #6, !srcloc !57
  %1902 = add i64 %1901, 2000
  %1903 = icmp ugt i64 %1892, %1902
  br i1 %1903, label %1904, label %1910

1904:                                             ; preds = %1896
  %1905 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1900, i64 %1901, i64 %1892) #6, !srcloc !68
  %1906 = icmp eq i64 %1905, %1901
  br i1 %1906, label %1907, label %1910

1907:                                             ; preds = %1904
  %1908 = tail call i64 @llvm.umax.i64(i64 %1853, i64 %1901)
  %1909 = sub i64 %1892, %1908
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1899, i64 %1909) #6, !srcloc !49
  br label %1910

1910:                                             ; preds = %1907, %1904, %1896, %1894
  %1911 = load ptr, ptr %11, align 8, !tbaa !20
  %1912 = getelementptr inbounds nuw i8, ptr %1911, i64 238888
  %1913 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1912, i64 %8
  %1914 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1913) #6, !srcloc !57
  %1915 = icmp eq i64 %1914, 0
  %1916 = select i1 %1915, i32 %1885, i32 4
  br label %1917

1917:                                             ; preds = %1910, %1891
  %1918 = phi i32 [ %1885, %1891 ], [ %1916, %1910 ]
  %1919 = phi i64 [ %1892, %1891 ], [ %1853, %1910 ]
  %1920 = and i32 %1888, 992
  %1921 = icmp eq i32 %1920, 0
  br i1 %1921, label %1922, label %1961

1922:                                             ; preds = %1917
  %1923 = sub i64 %1892, %1919
  %1924 = load ptr, ptr %1846, align 8, !tbaa !69
  %1925 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1924) #6, !srcloc !33
  %1926 = icmp eq i32 %1925, 0
  br i1 %1926, label %1927, label %1958

1927:                                             ; preds = %1922
  %1928 = icmp ult i64 %1923, 50000000
  br i1 %1928, label %1929, label %1931

1929:                                             ; preds = %1927
  %1930 = icmp ugt i64 %1923, %1814
  br label %1958

1931:                                             ; preds = %1927
  %1932 = load ptr, ptr %1847, align 8, !tbaa !70
  %1933 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1932) #6, !srcloc !57
  %1934 = icmp eq i64 %1852, 0
  %1935 = select i1 %1934, i64 %1933, i64 %1852
  %1936 = getelementptr inbounds nuw i8, ptr %1932, i64 24
  %1937 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1936) #6, !srcloc !57
  %1938 = icmp ugt i64 %1935, %1937
  br i1 %1938, label %1941, label %1939

1939:                                             ; preds = %1931
  %1940 = getelementptr inbounds nuw i8, ptr %1932, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1940, i64 1) #6, !srcloc !64
  br label %1941

1941:                                             ; preds = %1939, %1931
  %1942 = sub i64 %1933, %1935
  %1943 = add i64 %1942, 125000000
  %1944 = tail call i64 @llvm.umin.i64(i64 %1923, i64 %1943)
  %1945 = icmp ugt i64 %1944, %1814
  %1946 = lshr i64 %1923, 5
  %1947 = icmp ugt i64 %1946, %1814
  %1948 = or i1 %1947, %1945
  br i1 %1948, label %1958, label %1949

1949:                                             ; preds = %1941
  %1950 = getelementptr inbounds nuw i8, ptr %1932, i64 16
  %1951 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1950) #6, !srcloc !57
  %1952 = icmp eq i64 %1951, 0
  br i1 %1952, label %1953, label %1958

1953:                                             ; preds = %1949
  %1954 = icmp ugt i64 %1942, 199999999
  br i1 %1954, label %1955, label %1958

1955:                                             ; preds = %1953
  %1956 = getelementptr inbounds nuw i8, ptr %1932, i64 8
  %1957 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1956) #6, !srcloc !57
  br label %1958

1958:                                             ; preds = %1955, %1953, %1949, %1941, %1929, %1922
  %1959 = phi i64 [ %1852, %1929 ], [ %1935, %1941 ], [ %1935, %1955 ], [ %1935, %1953 ], [ %1935, %1949 ], [ %1852, %1922 ]
  %1960 = phi i1 [ %1930, %1929 ], [ true, %1941 ], [ false, %1955 ], [ false, %1953 ], [ true, %1949 ], [ true, %1922 ]
  br i1 %1960, label %1965, label %1961

1961:                                             ; preds = %1958, %1917, %1887
  %1962 = phi i32 [ %1918, %1958 ], [ %1918, %1917 ], [ %1885, %1887 ]
  %1963 = phi i64 [ %1959, %1958 ], [ %1852, %1917 ], [ %1852, %1887 ]
  %1964 = phi i64 [ %1919, %1958 ], [ %1919, %1917 ], [ %1853, %1887 ]
  br label %1850, !llvm.loop !94

1965:                                             ; preds = %1958, %1884
  %1966 = phi i32 [ %1885, %1884 ], [ %1918, %1958 ]
  %1967 = icmp eq i32 %1966, 3
  br i1 %1967, label %1972, label %1968

1968:                                             ; preds = %1965
  %1969 = load ptr, ptr %11, align 8, !tbaa !20
  %1970 = getelementptr inbounds nuw i8, ptr %1969, i64 238888
  %1971 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1970, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1971, i64 32) #6, !srcloc !49
  br label %1972

1972:                                             ; preds = %1968, %1965
  %1973 = phi i64 [ 0, %1968 ], [ %1811, %1965 ]
  %1974 = icmp ne i64 %1973, 0
  br label %2076

1975:                                             ; preds = %1787
  %1976 = load ptr, ptr %11, align 8, !tbaa !20
  %1977 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1976, i64 %8
  %1978 = getelementptr inbounds nuw i8, ptr %1977, i64 48
  %1979 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1978) #6, !srcloc !57
  %1980 = load ptr, ptr %11, align 8, !tbaa !20
  %1981 = getelementptr inbounds nuw i8, ptr %1980, i64 238888
  %1982 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1981, i64 %8
  %1983 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1982) #6, !srcloc !57
  %1984 = icmp eq i64 %1983, 0
  br i1 %1984, label %1985, label %2076

1985:                                             ; preds = %1975
  %1986 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %1987 = load i64, ptr %1986, align 8, !tbaa !59
  %1988 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %1989 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %1990

1990:                                             ; preds = %2069, %1985
  %1991 = phi i64 [ 0, %1985 ], [ %2070, %2069 ]
  %1992 = phi i64 [ 0, %1985 ], [ %2071, %2069 ]
  %1993 = phi i32 [ 24, %1985 ], [ %2006, %2069 ]
  %1994 = load ptr, ptr %11, align 8, !tbaa !20
  %1995 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1994, i64 %8
  %1996 = getelementptr inbounds nuw i8, ptr %1995, i64 56
  %1997 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1996) #6, !srcloc !60
  %1998 = icmp ult i64 %1997, %1979
  br i1 %1998, label %1999, label %2072

1999:                                             ; preds = %1990
  %2000 = getelementptr inbounds nuw i8, ptr %1995, i64 8
  %2001 = load ptr, ptr %2000, align 8, !tbaa !61
  %2002 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %2001) #6, !srcloc !60
  %2003 = icmp ult i64 %2002, %1979
  br i1 %2003, label %2005, label %2004

2004:                                             ; preds = %1999
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1996, i64 %2002) #6, !srcloc !64
  br label %2072

2005:                                             ; preds = %1999
  %2006 = add i32 %1993, 1
  %2007 = and i32 %2006, 31
  %2008 = icmp eq i32 %2007, 0
  br i1 %2008, label %2009, label %2069

2009:                                             ; preds = %2005
  %2010 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2011 = icmp eq i64 %1992, 0
  br i1 %2011, label %2026, label %2012

2012:                                             ; preds = %2009
  %2013 = load ptr, ptr %11, align 8, !tbaa !20
  %2014 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %2013, i64 %8
  %2015 = getelementptr inbounds nuw i8, ptr %2014, i64 27944
  %2016 = getelementptr inbounds nuw i8, ptr %2014, i64 27952
  %2017 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2016) #6, !srcloc !57
  %2018 = add i64 %2017, 2000
  %2019 = icmp ugt i64 %2010, %2018
  br i1 %2019, label %2020, label %2026

2020:                                             ; preds = %2012
  %2021 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %2016, i64 %2017, i64 %2010) #6, !srcloc !68
  %2022 = icmp eq i64 %2021, %2017
  br i1 %2022, label %2023, label %2026

2023:                                             ; preds = %2020
  %2024 = tail call i64 @llvm.umax.i64(i64 %1992, i64 %2017)
  %2025 = sub i64 %2010, %2024
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %2015, i64 %2025) #6, !srcloc !49
  br label %2026

2026:                                             ; preds = %2023, %2020, %2012, %2009
  %2027 = phi i64 [ %2010, %2009 ], [ %1992, %2012 ], [ %1992, %2020 ], [ %1992, %2023 ]
  %2028 = and i32 %2006, 992
  %2029 = icmp eq i32 %2028, 0
  br i1 %2029, label %2030, label %2069

2030:                                             ; preds = %2026
  %2031 = sub i64 %2010, %2027
  %2032 = load ptr, ptr %1988, align 8, !tbaa !69
  %2033 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %2032) #6, !srcloc !33
  %2034 = icmp eq i32 %2033, 0
  br i1 %2034, label %2035, label %2076

2035:                                             ; preds = %2030
  %2036 = icmp ult i64 %2031, 50000000
  br i1 %2036, label %2037, label %2039

2037:                                             ; preds = %2035
  %2038 = icmp ugt i64 %2031, %1987
  br label %2066

2039:                                             ; preds = %2035
  %2040 = load ptr, ptr %1989, align 8, !tbaa !70
  %2041 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %2040) #6, !srcloc !57
  %2042 = icmp eq i64 %1991, 0
  %2043 = select i1 %2042, i64 %2041, i64 %1991
  %2044 = getelementptr inbounds nuw i8, ptr %2040, i64 24
  %2045 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2044) #6, !srcloc !57
  %2046 = icmp ugt i64 %2043, %2045
  br i1 %2046, label %2049, label %2047

2047:                                             ; preds = %2039
  %2048 = getelementptr inbounds nuw i8, ptr %2040, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2048, i64 1) #6, !srcloc !64
  br label %2049

2049:                                             ; preds = %2047, %2039
  %2050 = sub i64 %2041, %2043
  %2051 = add i64 %2050, 125000000
  %2052 = tail call i64 @llvm.umin.i64(i64 %2031, i64 %2051)
  %2053 = icmp ugt i64 %2052, %1987
  %2054 = lshr i64 %2031, 5
  %2055 = icmp ugt i64 %2054, %1987
  %2056 = or i1 %2055, %2053
  br i1 %2056, label %2076, label %2057

2057:                                             ; preds = %2049
  %2058 = getelementptr inbounds nuw i8, ptr %2040, i64 16
  %2059 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2058) #6, !srcloc !57
  %2060 = icmp eq i64 %2059, 0
  br i1 %2060, label %2061, label %2076

2061:                                             ; preds = %2057
  %2062 = icmp ugt i64 %2050, 199999999
  br i1 %2062, label %2063, label %2066

2063:                                             ; preds = %2061
  %2064 = getelementptr inbounds nuw i8, ptr %2040, i64 8
  %2065 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2064) #6, !srcloc !57
  br label %2066

2066:                                             ; preds = %2063, %2061, %2037
  %2067 = phi i64 [ %1991, %2037 ], [ %2043, %2061 ], [ %2043, %2063 ]
  %2068 = phi i1 [ %2038, %2037 ], [ false, %2061 ], [ false, %2063 ]
  br i1 %2068, label %2076, label %2069

2069:                                             ; preds = %2066, %2026, %2005
  %2070 = phi i64 [ %2067, %2066 ], [ %1991, %2026 ], [ %1991, %2005 ]
  %2071 = phi i64 [ %2027, %2066 ], [ %2027, %2026 ], [ %1992, %2005 ]
  br label %1990, !llvm.loop !80

2072:                                             ; preds = %1990, %2004, %1782, %1754
  %2073 = icmp eq i32 %122, 0
  br i1 %2073, label %2074, label %2075

2074:                                             ; preds = %2072
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %152, i64 %6) #6, !srcloc !67
  br label %2076

2075:                                             ; preds = %2072
  tail call void asm sideeffect "red.release.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr %152, i64 %6) #6, !srcloc !92
  br label %2076

2076:                                             ; preds = %2030, %2049, %2057, %2066, %1972, %1975, %2074, %2075
  %2077 = phi i1 [ false, %1975 ], [ %1974, %1972 ], [ true, %2075 ], [ true, %2074 ], [ false, %2066 ], [ false, %2057 ], [ false, %2049 ], [ false, %2030 ]
  br i1 %2077, label %2110, label %2078

2078:                                             ; preds = %2076
  %2079 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %2080 = load ptr, ptr %2079, align 8, !tbaa !22
  %2081 = getelementptr inbounds nuw i8, ptr %2080, i64 4
  %2082 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %2081) #6, !srcloc !23
  %2083 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %2084 = load ptr, ptr %2083, align 8, !tbaa !24
  %2085 = add i32 %2082, 1
  %2086 = cmpxchg ptr %2084, i32 %2082, i32 %2085 seq_cst seq_cst, align 4
  %2087 = extractvalue { i32, i1 } %2086, 1
  br i1 %2087, label %2088, label %2093

2088:                                             ; preds = %2078
  %2089 = getelementptr inbounds nuw i8, ptr %2080, i64 12
  store i32 2, ptr %2089, align 4, !tbaa !25
  %2090 = getelementptr inbounds nuw i8, ptr %2080, i64 16
  store i32 %123, ptr %2090, align 8, !tbaa !40
  %2091 = getelementptr inbounds nuw i8, ptr %2080, i64 20
  store i32 0, ptr %2091, align 4, !tbaa !41
  %2092 = getelementptr inbounds nuw i8, ptr %2080, i64 24
  store i64 0, ptr %2092, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %2080, i32 %2085) #6, !srcloc !29
  br label %2095

2093:                                             ; preds = %2078
  %2094 = getelementptr inbounds nuw i8, ptr %2080, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %2094, i32 1) #6, !srcloc !30
  br label %2095

2095:                                             ; preds = %2093, %2088
  %2096 = getelementptr inbounds nuw i8, ptr %2080, i64 48
  %2097 = load i32, ptr %2096, align 8, !tbaa !31
  %2098 = icmp eq i32 %2097, 0
  br i1 %2098, label %2110, label %2099

2099:                                             ; preds = %2095
  %2100 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2101 = getelementptr inbounds nuw i8, ptr %2080, i64 52
  br label %2102

2102:                                             ; preds = %2105, %2099
  %2103 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %2101) #6, !srcloc !33
  %2104 = icmp eq i32 %2103, 0
  br i1 %2104, label %2105, label %2109

2105:                                             ; preds = %2102
  %2106 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2107 = sub i64 %2106, %2100
  %2108 = icmp ult i64 %2107, 5000000000
  br i1 %2108, label %2102, label %2109, !llvm.loop !34

2109:                                             ; preds = %2105, %2102
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2110

2110:                                             ; preds = %2095, %2109, %2076
  %2111 = zext i1 %2077 to i32
  br label %2112

2112:                                             ; preds = %2110, %1748
  %2113 = phi i32 [ %2111, %2110 ], [ 1, %1748 ]
  %2114 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %2113, i32 0, i32 31)
  %2115 = zext i32 %2114 to i64
  %2116 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %2117 = zext i32 %2116 to i64
  %2118 = shl nuw i64 %2117, 32
  %2119 = or disjoint i64 %2118, %2115
  %2120 = zext nneg i32 %12 to i64
  br label %2121

2121:                                             ; preds = %2112, %2121
  %2122 = phi i64 [ %2119, %2112 ], [ %2138, %2121 ]
  %2123 = phi i32 [ 0, %2112 ], [ %2137, %2121 ]
  %2124 = phi i64 [ 0, %2112 ], [ %2136, %2121 ]
  %2125 = and i64 %2122, 15
  %2126 = icmp ult i64 %2122, 16
  %2127 = select i1 %2126, i64 0, i64 16
  %2128 = or disjoint i64 %2127, %2125
  %2129 = icmp samesign ugt i64 %2128, %2120
  %2130 = zext i1 %2129 to i32
  %2131 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %2130) #6, !srcloc !73
  %2132 = and i32 %2131, 15
  %2133 = zext nneg i32 %2132 to i64
  %2134 = zext nneg i32 %2123 to i64
  %2135 = shl i64 %2133, %2134
  %2136 = or i64 %2135, %2124
  %2137 = add i32 %2123, 4
  %2138 = lshr i64 %2122, 4
  %2139 = icmp ugt i32 %2131, 15
  br i1 %2139, label %2121, label %2140, !llvm.loop !74

2140:                                             ; preds = %2121
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %2141 = icmp ne i64 %2136, 0
  br label %2142

2142:                                             ; preds = %1745, %1731, %574, %1746, %2140
  %2143 = phi i1 [ %575, %574 ], [ false, %1746 ], [ %2141, %2140 ], [ false, %1731 ], [ false, %1745 ]
  %2144 = load i32, ptr %132, align 4, !tbaa !18
  %2145 = sub i32 %123, %2144
  %2146 = load i32, ptr %140, align 8, !tbaa !19
  %2147 = icmp ult i32 %2145, %2146
  br i1 %2147, label %2148, label %2159

2148:                                             ; preds = %2142
  %2149 = getelementptr inbounds nuw i8, ptr %11, i64 48
  %2150 = load i64, ptr %2149, align 8, !tbaa !43
  %2151 = icmp ult i64 %4, %2150
  br i1 %2151, label %2472, label %2152

2152:                                             ; preds = %2148
  %2153 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %2154 = zext nneg i32 %2145 to i64
  %2155 = shl nuw i64 1, %2154
  %2156 = load i64, ptr %2153, align 8, !tbaa !44
  %2157 = and i64 %2156, %2155
  %2158 = icmp eq i64 %2157, 0
  br i1 %2158, label %2472, label %2161

2159:                                             ; preds = %2142
  %2160 = icmp ugt i64 %4, 4096
  br i1 %2160, label %2161, label %2472

2161:                                             ; preds = %2159, %2152
  %2162 = load ptr, ptr %11, align 8, !tbaa !20
  br i1 %2147, label %2163, label %2165

2163:                                             ; preds = %2161
  %2164 = ptrtoint ptr %119 to i64
  br label %2176

2165:                                             ; preds = %2161
  %2166 = getelementptr inbounds nuw i8, ptr %2162, i64 236824
  %2167 = load i64, ptr %2166, align 8, !tbaa !21
  %2168 = getelementptr inbounds nuw i8, ptr %2162, i64 236832
  %2169 = load i64, ptr %2168, align 8, !tbaa !21
  %2170 = ptrtoint ptr %119 to i64
  %2171 = sub i64 %2170, %2167
  %2172 = icmp uge i64 %2171, %2169
  %2173 = sub nuw i64 %2169, %2171
  %2174 = icmp ugt i64 %4, %2173
  %2175 = select i1 %2172, i1 true, i1 %2174
  br i1 %2175, label %2176, label %2232

2176:                                             ; preds = %2163, %2165
  %2177 = phi i64 [ %2164, %2163 ], [ %2170, %2165 ]
  %2178 = getelementptr inbounds nuw i8, ptr %2162, i64 24576
  %2179 = getelementptr inbounds nuw i8, ptr %2162, i64 27912
  br label %2180

2180:                                             ; preds = %2228, %2176
  %2181 = phi i32 [ 0, %2176 ], [ %2229, %2228 ]
  %2182 = zext i32 %2181 to i64
  %2183 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %2178, i64 %2182
  %2184 = load i64, ptr %2183, align 8, !tbaa !21
  %2185 = getelementptr inbounds nuw i8, ptr %2183, i64 8
  %2186 = load i64, ptr %2185, align 8, !tbaa !21
  %2187 = sub i64 %2177, %2184
  %2188 = icmp ult i64 %2187, %2186
  %2189 = sub i64 %2186, %2187
  %2190 = icmp ule i64 %4, %2189
  %2191 = and i1 %2188, %2190
  %2192 = or disjoint i32 %2181, 1
  %2193 = zext i32 %2192 to i64
  %2194 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %2178, i64 %2193
  %2195 = load i64, ptr %2194, align 8, !tbaa !21
  %2196 = getelementptr inbounds nuw i8, ptr %2194, i64 8
  %2197 = load i64, ptr %2196, align 8, !tbaa !21
  %2198 = sub i64 %2177, %2195
  %2199 = icmp ult i64 %2198, %2197
  %2200 = sub i64 %2197, %2198
  %2201 = icmp ule i64 %4, %2200
  %2202 = and i1 %2199, %2201
  %2203 = or i1 %2191, %2202
  %2204 = or disjoint i32 %2181, 2
  %2205 = zext i32 %2204 to i64
  %2206 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %2178, i64 %2205
  %2207 = load i64, ptr %2206, align 8, !tbaa !21
  %2208 = getelementptr inbounds nuw i8, ptr %2206, i64 8
  %2209 = load i64, ptr %2208, align 8, !tbaa !21
  %2210 = sub i64 %2177, %2207
  %2211 = icmp ult i64 %2210, %2209
  %2212 = sub i64 %2209, %2210
  %2213 = icmp ule i64 %4, %2212
  %2214 = and i1 %2211, %2213
  %2215 = or i1 %2203, %2214
  %2216 = or disjoint i32 %2181, 3
  %2217 = zext i32 %2216 to i64
  %2218 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %2178, i64 %2217
  %2219 = load i64, ptr %2218, align 8, !tbaa !21
  %2220 = getelementptr inbounds nuw i8, ptr %2218, i64 8
  %2221 = load i64, ptr %2220, align 8, !tbaa !21
  %2222 = sub i64 %2177, %2219
  %2223 = icmp ult i64 %2222, %2221
  %2224 = sub i64 %2221, %2222
  %2225 = icmp ule i64 %4, %2224
  %2226 = and i1 %2223, %2225
  %2227 = or i1 %2215, %2226
  br i1 %2227, label %2232, label %2228

2228:                                             ; preds = %2180
  %2229 = add i32 %2181, 4
  %2230 = load i32, ptr %2179, align 8, !tbaa !50
  %2231 = icmp ult i32 %2229, %2230
  br i1 %2231, label %2180, label %2472, !llvm.loop !54

2232:                                             ; preds = %2180, %2165
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %2442, label %2233

2233:                                             ; preds = %2232
  br i1 %2143, label %2234, label %2369

2234:                                             ; preds = %2233
  %2235 = load ptr, ptr %11, align 8, !tbaa !20
  %2236 = getelementptr inbounds nuw i8, ptr %2235, i64 238888
  %2237 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %2236, i64 %8
  %2238 = load i32, ptr %132, align 4, !tbaa !18
  %2239 = sub i32 %123, %2238
  %2240 = load i32, ptr %140, align 8, !tbaa !19
  %2241 = icmp ult i32 %2239, %2240
  br i1 %2241, label %2249, label %2242

2242:                                             ; preds = %2234
  %2243 = getelementptr inbounds nuw i8, ptr %2237, i64 8
  %2244 = getelementptr inbounds nuw i8, ptr %2237, i64 16
  %2245 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %2243) #6, !srcloc !60
  %2246 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2244) #6, !srcloc !57
  %2247 = icmp eq i64 %2245, %2246
  %2248 = load ptr, ptr %11, align 8, !tbaa !20
  br label %2249

2249:                                             ; preds = %2242, %2234
  %2250 = phi ptr [ %2235, %2234 ], [ %2248, %2242 ]
  %2251 = phi i64 [ 0, %2234 ], [ %2245, %2242 ]
  %2252 = phi i1 [ true, %2234 ], [ %2247, %2242 ]
  %2253 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %2250, i64 %8
  %2254 = getelementptr inbounds nuw i8, ptr %2253, i64 48
  %2255 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2254) #6, !srcloc !57
  %2256 = load ptr, ptr %11, align 8, !tbaa !20
  %2257 = getelementptr inbounds nuw i8, ptr %2256, i64 238888
  %2258 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %2257, i64 %8
  %2259 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2258) #6, !srcloc !57
  %2260 = icmp eq i64 %2259, 0
  br i1 %2260, label %2261, label %2369

2261:                                             ; preds = %2249
  %2262 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %2263 = load i64, ptr %2262, align 8, !tbaa !59
  %2264 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %2265 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %2266

2266:                                             ; preds = %2347, %2261
  %2267 = phi i64 [ 0, %2261 ], [ %2348, %2347 ]
  %2268 = phi i64 [ 0, %2261 ], [ %2349, %2347 ]
  %2269 = phi i32 [ 24, %2261 ], [ %2284, %2347 ]
  %2270 = load ptr, ptr %11, align 8, !tbaa !20
  %2271 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %2270, i64 %8
  %2272 = getelementptr inbounds nuw i8, ptr %2271, i64 56
  %2273 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %2272) #6, !srcloc !60
  %2274 = icmp ult i64 %2273, %2255
  br i1 %2274, label %2275, label %2281

2275:                                             ; preds = %2266
  %2276 = getelementptr inbounds nuw i8, ptr %2271, i64 8
  %2277 = load ptr, ptr %2276, align 8, !tbaa !61
  %2278 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %2277) #6, !srcloc !60
  %2279 = icmp ult i64 %2278, %2255
  br i1 %2279, label %2281, label %2280

2280:                                             ; preds = %2275
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2272, i64 %2278) #6, !srcloc !64
  br label %2281

2281:                                             ; preds = %2280, %2275, %2266
  %2282 = phi i1 [ true, %2266 ], [ true, %2280 ], [ false, %2275 ]
  br i1 %2282, label %2350, label %2283

2283:                                             ; preds = %2281
  %2284 = add i32 %2269, 1
  %2285 = and i32 %2284, 31
  %2286 = icmp eq i32 %2285, 0
  br i1 %2286, label %2287, label %2347

2287:                                             ; preds = %2283
  %2288 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2289 = icmp eq i64 %2268, 0
  br i1 %2289, label %2304, label %2290

2290:                                             ; preds = %2287
  %2291 = load ptr, ptr %11, align 8, !tbaa !20
  %2292 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %2291, i64 %8
  %2293 = getelementptr inbounds nuw i8, ptr %2292, i64 27944
  %2294 = getelementptr inbounds nuw i8, ptr %2292, i64 27952
  %2295 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2294) #6, !srcloc !57
  %2296 = add i64 %2295, 2000
  %2297 = icmp ugt i64 %2288, %2296
  br i1 %2297, label %2298, label %2304

2298:                                             ; preds = %2290
  %2299 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %2294, i64 %2295, i64 %2288) #6, !srcloc !68
  %2300 = icmp eq i64 %2299, %2295
  br i1 %2300, label %2301, label %2304

2301:                                             ; preds = %2298
  %2302 = tail call i64 @llvm.umax.i64(i64 %2268, i64 %2295)
  %2303 = sub i64 %2288, %2302
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %2293, i64 %2303) #6, !srcloc !49
  br label %2304

2304:                                             ; preds = %2301, %2298, %2290, %2287
  %2305 = phi i64 [ %2288, %2287 ], [ %2268, %2290 ], [ %2268, %2298 ], [ %2268, %2301 ]
  %2306 = and i32 %2284, 992
  %2307 = icmp eq i32 %2306, 0
  br i1 %2307, label %2308, label %2347

2308:                                             ; preds = %2304
  %2309 = sub i64 %2288, %2305
  %2310 = load ptr, ptr %2264, align 8, !tbaa !69
  %2311 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %2310) #6, !srcloc !33
  %2312 = icmp eq i32 %2311, 0
  br i1 %2312, label %2313, label %2350

2313:                                             ; preds = %2308
  %2314 = icmp ult i64 %2309, 50000000
  br i1 %2314, label %2315, label %2317

2315:                                             ; preds = %2313
  %2316 = icmp ugt i64 %2309, %2263
  br label %2344

2317:                                             ; preds = %2313
  %2318 = load ptr, ptr %2265, align 8, !tbaa !70
  %2319 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %2318) #6, !srcloc !57
  %2320 = icmp eq i64 %2267, 0
  %2321 = select i1 %2320, i64 %2319, i64 %2267
  %2322 = getelementptr inbounds nuw i8, ptr %2318, i64 24
  %2323 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2322) #6, !srcloc !57
  %2324 = icmp ugt i64 %2321, %2323
  br i1 %2324, label %2327, label %2325

2325:                                             ; preds = %2317
  %2326 = getelementptr inbounds nuw i8, ptr %2318, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2326, i64 1) #6, !srcloc !64
  br label %2327

2327:                                             ; preds = %2325, %2317
  %2328 = sub i64 %2319, %2321
  %2329 = add i64 %2328, 125000000
  %2330 = tail call i64 @llvm.umin.i64(i64 %2309, i64 %2329)
  %2331 = icmp ugt i64 %2330, %2263
  %2332 = lshr i64 %2309, 5
  %2333 = icmp ugt i64 %2332, %2263
  %2334 = or i1 %2333, %2331
  br i1 %2334, label %2350, label %2335

2335:                                             ; preds = %2327
  %2336 = getelementptr inbounds nuw i8, ptr %2318, i64 16
  %2337 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2336) #6, !srcloc !57
  %2338 = icmp eq i64 %2337, 0
  br i1 %2338, label %2339, label %2350

2339:                                             ; preds = %2335
  %2340 = icmp ugt i64 %2328, 199999999
  br i1 %2340, label %2341, label %2344

2341:                                             ; preds = %2339
  %2342 = getelementptr inbounds nuw i8, ptr %2318, i64 8
  %2343 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2342) #6, !srcloc !57
  br label %2344

2344:                                             ; preds = %2341, %2339, %2315
  %2345 = phi i64 [ %2267, %2315 ], [ %2321, %2339 ], [ %2321, %2341 ]
  %2346 = phi i1 [ %2316, %2315 ], [ false, %2339 ], [ false, %2341 ]
  br i1 %2346, label %2350, label %2347

2347:                                             ; preds = %2344, %2304, %2283
  %2348 = phi i64 [ %2345, %2344 ], [ %2267, %2304 ], [ %2267, %2283 ]
  %2349 = phi i64 [ %2305, %2344 ], [ %2305, %2304 ], [ %2268, %2283 ]
  br label %2266, !llvm.loop !80

2350:                                             ; preds = %2344, %2335, %2327, %2308, %2281
  %2351 = xor i1 %2282, true
  %2352 = select i1 %2351, i1 true, i1 %2252
  br i1 %2352, label %2368, label %2353

2353:                                             ; preds = %2350
  %2354 = load i32, ptr %132, align 4, !tbaa !18
  %2355 = sub i32 %123, %2354
  %2356 = load i32, ptr %140, align 8, !tbaa !19
  %2357 = icmp ult i32 %2355, %2356
  br i1 %2357, label %2366, label %2358

2358:                                             ; preds = %2353
  %2359 = load ptr, ptr %11, align 8, !tbaa !20
  %2360 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %2359, i64 %8
  %2361 = getelementptr inbounds nuw i8, ptr %2360, i64 8
  %2362 = load ptr, ptr %2361, align 8, !tbaa !61
  %2363 = getelementptr inbounds nuw i8, ptr %2362, i64 8
  %2364 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %2363) #6, !srcloc !60
  %2365 = icmp eq i64 %2364, 0
  br i1 %2365, label %2366, label %2369

2366:                                             ; preds = %2358, %2353
  %2367 = getelementptr inbounds nuw i8, ptr %2237, i64 16
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2367, i64 %2251) #6, !srcloc !64
  br label %2406

2368:                                             ; preds = %2350
  br i1 %2282, label %2406, label %2369

2369:                                             ; preds = %2368, %2358, %2249, %2233
  %2370 = load i32, ptr %132, align 4, !tbaa !18
  %2371 = sub i32 %123, %2370
  %2372 = load i32, ptr %140, align 8, !tbaa !19
  %2373 = icmp ult i32 %2371, %2372
  br i1 %2373, label %2406, label %2374

2374:                                             ; preds = %2369
  %2375 = load ptr, ptr %11, align 8, !tbaa !20
  %2376 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %2375, i64 %8
  %2377 = getelementptr inbounds nuw i8, ptr %2376, i64 24
  %2378 = load ptr, ptr %2377, align 8, !tbaa !86
  %2379 = getelementptr inbounds nuw i8, ptr %2378, i64 8
  %2380 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %2375, i64 %8
  %2381 = getelementptr inbounds nuw i8, ptr %2380, i64 238912
  %2382 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2383 = add i64 %4, 1000000000
  br label %2384

2384:                                             ; preds = %2387, %2374
  %2385 = tail call i64 asm sideeffect "atom.relaxed.sys.global.exch.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %2381, i64 1) #6, !srcloc !87
  %2386 = icmp eq i64 %2385, 0
  br i1 %2386, label %2391, label %2387

2387:                                             ; preds = %2384
  %2388 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2389 = sub i64 %2388, %2382
  %2390 = icmp ult i64 %2389, %2383
  br i1 %2390, label %2384, label %2406, !llvm.loop !88

2391:                                             ; preds = %2384
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  %2392 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2379) #6, !srcloc !57
  %2393 = add i64 %2392, 1
  %2394 = getelementptr inbounds nuw i8, ptr %2378, i64 24
  %2395 = ptrtoint ptr %119 to i64
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2394, i64 %2395) #6, !srcloc !64
  %2396 = getelementptr inbounds nuw i8, ptr %2378, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2396, i64 %4) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2379, i64 %2393) #6, !srcloc !67
  %2397 = getelementptr inbounds nuw i8, ptr %2378, i64 16
  br label %2398

2398:                                             ; preds = %2401, %2391
  %2399 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %2397) #6, !srcloc !60
  %2400 = icmp eq i64 %2399, %2393
  br i1 %2400, label %2405, label %2401

2401:                                             ; preds = %2398
  %2402 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2403 = sub i64 %2402, %2382
  %2404 = icmp ult i64 %2403, %2383
  br i1 %2404, label %2398, label %2405, !llvm.loop !89

2405:                                             ; preds = %2401, %2398
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2381, i64 0) #6, !srcloc !67
  br label %2406

2406:                                             ; preds = %2387, %2366, %2368, %2369, %2405
  %2407 = phi i1 [ false, %2369 ], [ true, %2366 ], [ false, %2405 ], [ true, %2368 ], [ false, %2387 ]
  br i1 %2407, label %2440, label %2408

2408:                                             ; preds = %2406
  %2409 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %2410 = load ptr, ptr %2409, align 8, !tbaa !22
  %2411 = getelementptr inbounds nuw i8, ptr %2410, i64 4
  %2412 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %2411) #6, !srcloc !23
  %2413 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %2414 = load ptr, ptr %2413, align 8, !tbaa !24
  %2415 = add i32 %2412, 1
  %2416 = cmpxchg ptr %2414, i32 %2412, i32 %2415 seq_cst seq_cst, align 4
  %2417 = extractvalue { i32, i1 } %2416, 1
  br i1 %2417, label %2418, label %2423

2418:                                             ; preds = %2408
  %2419 = getelementptr inbounds nuw i8, ptr %2410, i64 12
  store i32 2, ptr %2419, align 4, !tbaa !25
  %2420 = getelementptr inbounds nuw i8, ptr %2410, i64 16
  store i32 %123, ptr %2420, align 8, !tbaa !40
  %2421 = getelementptr inbounds nuw i8, ptr %2410, i64 20
  store i32 0, ptr %2421, align 4, !tbaa !41
  %2422 = getelementptr inbounds nuw i8, ptr %2410, i64 24
  store i64 0, ptr %2422, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %2410, i32 %2415) #6, !srcloc !29
  br label %2425

2423:                                             ; preds = %2408
  %2424 = getelementptr inbounds nuw i8, ptr %2410, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %2424, i32 1) #6, !srcloc !30
  br label %2425

2425:                                             ; preds = %2423, %2418
  %2426 = getelementptr inbounds nuw i8, ptr %2410, i64 48
  %2427 = load i32, ptr %2426, align 8, !tbaa !31
  %2428 = icmp eq i32 %2427, 0
  br i1 %2428, label %2440, label %2429

2429:                                             ; preds = %2425
  %2430 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2431 = getelementptr inbounds nuw i8, ptr %2410, i64 52
  br label %2432

2432:                                             ; preds = %2435, %2429
  %2433 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %2431) #6, !srcloc !33
  %2434 = icmp eq i32 %2433, 0
  br i1 %2434, label %2435, label %2439

2435:                                             ; preds = %2432
  %2436 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2437 = sub i64 %2436, %2430
  %2438 = icmp ult i64 %2437, 5000000000
  br i1 %2438, label %2432, label %2439, !llvm.loop !34

2439:                                             ; preds = %2435, %2432
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2440

2440:                                             ; preds = %2425, %2439, %2406
  %2441 = zext i1 %2407 to i32
  br label %2442

2442:                                             ; preds = %2232, %2440
  %2443 = phi i32 [ %2441, %2440 ], [ 1, %2232 ]
  %2444 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %2443, i32 0, i32 31)
  %2445 = zext i32 %2444 to i64
  %2446 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %2447 = zext i32 %2446 to i64
  %2448 = shl nuw i64 %2447, 32
  %2449 = or disjoint i64 %2448, %2445
  %2450 = zext nneg i32 %12 to i64
  br label %2451

2451:                                             ; preds = %2442, %2451
  %2452 = phi i64 [ %2449, %2442 ], [ %2468, %2451 ]
  %2453 = phi i32 [ 0, %2442 ], [ %2467, %2451 ]
  %2454 = phi i64 [ 0, %2442 ], [ %2466, %2451 ]
  %2455 = and i64 %2452, 15
  %2456 = icmp ult i64 %2452, 16
  %2457 = select i1 %2456, i64 0, i64 16
  %2458 = or disjoint i64 %2457, %2455
  %2459 = icmp samesign ugt i64 %2458, %2450
  %2460 = zext i1 %2459 to i32
  %2461 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %2460) #6, !srcloc !73
  %2462 = and i32 %2461, 15
  %2463 = zext nneg i32 %2462 to i64
  %2464 = zext nneg i32 %2453 to i64
  %2465 = shl i64 %2463, %2464
  %2466 = or i64 %2465, %2454
  %2467 = add i32 %2453, 4
  %2468 = lshr i64 %2452, 4
  %2469 = icmp ugt i32 %2461, 15
  br i1 %2469, label %2451, label %2470, !llvm.loop !74

2470:                                             ; preds = %2451
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %2471 = icmp ne i64 %2466, 0
  br label %2472

2472:                                             ; preds = %2228, %2159, %2152, %2148, %2470
  %2473 = phi i1 [ %2471, %2470 ], [ %2143, %2159 ], [ %2143, %2148 ], [ %2143, %2152 ], [ %2143, %2228 ]
  %2474 = zext i1 %2473 to i64
  br label %2475

2475:                                             ; preds = %99, %113, %67, %34, %53, %2472, %114, %68
  %2476 = phi i64 [ 0, %114 ], [ 0, %68 ], [ %2474, %2472 ], [ 0, %67 ], [ 0, %53 ], [ 0, %34 ], [ 0, %113 ], [ 0, %99 ]
  ret i64 %2476
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_put_signal_nbi(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5, i64 %6, i64 %7, i64 %8) local_unnamed_addr #1 {
  %10 = inttoptr i64 %1 to ptr addrspace(1)
  %11 = addrspacecast ptr addrspace(1) %10 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %12 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %13 = icmp ne i32 %12, 0
  %14 = getelementptr inbounds nuw i8, ptr %11, i64 84
  %15 = load i32, ptr %14, align 4, !tbaa !17
  %16 = zext i32 %15 to i64
  %17 = icmp ult i64 %8, %16
  br i1 %17, label %18, label %34

18:                                               ; preds = %9
  %19 = icmp eq i64 %4, 0
  br i1 %19, label %69, label %20

20:                                               ; preds = %18
  %21 = load ptr, ptr %11, align 8, !tbaa !20
  %22 = getelementptr inbounds nuw i8, ptr %21, i64 236824
  %23 = load i64, ptr %22, align 8, !tbaa !21
  %24 = getelementptr inbounds nuw i8, ptr %21, i64 236832
  %25 = load i64, ptr %24, align 8, !tbaa !21
  %26 = sub i64 %2, %23
  %27 = icmp ugt i64 %26, 4095
  %28 = icmp ule i64 %26, %25
  %29 = select i1 %27, i1 %28, i1 false
  %30 = sub nuw i64 %25, %26
  %31 = icmp ule i64 %4, %30
  %32 = select i1 %29, i1 %31, i1 false
  %33 = or i1 %13, %32
  br i1 %33, label %68, label %35

34:                                               ; preds = %9
  br i1 %13, label %2145, label %35

35:                                               ; preds = %34, %20
  %36 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %37 = load ptr, ptr %36, align 8, !tbaa !22
  %38 = getelementptr inbounds nuw i8, ptr %37, i64 4
  %39 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %38) #6, !srcloc !23
  %40 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %41 = load ptr, ptr %40, align 8, !tbaa !24
  %42 = add i32 %39, 1
  %43 = cmpxchg ptr %41, i32 %39, i32 %42 seq_cst seq_cst, align 4
  %44 = extractvalue { i32, i1 } %43, 1
  br i1 %44, label %45, label %51

45:                                               ; preds = %35
  %46 = select i1 %17, i32 65, i32 64
  %47 = getelementptr inbounds nuw i8, ptr %37, i64 12
  store i32 %46, ptr %47, align 4, !tbaa !25
  %48 = select i1 %17, i64 %2, i64 %8
  %49 = getelementptr inbounds nuw i8, ptr %37, i64 24
  store i64 %48, ptr %49, align 8, !tbaa !27
  %50 = getelementptr inbounds nuw i8, ptr %37, i64 32
  store i64 %4, ptr %50, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %37, i32 %42) #6, !srcloc !29
  br label %53

51:                                               ; preds = %35
  %52 = getelementptr inbounds nuw i8, ptr %37, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %52, i32 1) #6, !srcloc !30
  br label %53

53:                                               ; preds = %51, %45
  %54 = getelementptr inbounds nuw i8, ptr %37, i64 48
  %55 = load i32, ptr %54, align 8, !tbaa !31
  %56 = icmp eq i32 %55, 0
  br i1 %56, label %2145, label %57

57:                                               ; preds = %53
  %58 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %59 = getelementptr inbounds nuw i8, ptr %37, i64 52
  br label %60

60:                                               ; preds = %63, %57
  %61 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %59) #6, !srcloc !33
  %62 = icmp eq i32 %61, 0
  br i1 %62, label %63, label %67

63:                                               ; preds = %60
  %64 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %65 = sub i64 %64, %58
  %66 = icmp ult i64 %65, 5000000000
  br i1 %66, label %60, label %67, !llvm.loop !34

67:                                               ; preds = %60, %63
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2145

68:                                               ; preds = %20
  br i1 %32, label %69, label %2145

69:                                               ; preds = %68, %18
  %70 = load ptr, ptr %11, align 8, !tbaa !20
  %71 = getelementptr inbounds nuw i8, ptr %70, i64 236824
  %72 = load i64, ptr %71, align 8, !tbaa !21
  %73 = getelementptr inbounds nuw i8, ptr %70, i64 236832
  %74 = load i64, ptr %73, align 8, !tbaa !21
  %75 = sub i64 %5, %72
  %76 = icmp ugt i64 %75, 4095
  %77 = icmp ule i64 %75, %74
  %78 = select i1 %76, i1 %77, i1 false
  %79 = sub nuw i64 %74, %75
  %80 = icmp ugt i64 %79, 7
  %81 = select i1 %78, i1 %80, i1 false
  %82 = or i1 %13, %81
  br i1 %82, label %114, label %83

83:                                               ; preds = %69
  %84 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %85 = load ptr, ptr %84, align 8, !tbaa !22
  %86 = getelementptr inbounds nuw i8, ptr %85, i64 4
  %87 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %86) #6, !srcloc !23
  %88 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %89 = load ptr, ptr %88, align 8, !tbaa !24
  %90 = add i32 %87, 1
  %91 = cmpxchg ptr %89, i32 %87, i32 %90 seq_cst seq_cst, align 4
  %92 = extractvalue { i32, i1 } %91, 1
  br i1 %92, label %93, label %97

93:                                               ; preds = %83
  %94 = getelementptr inbounds nuw i8, ptr %85, i64 12
  store i32 65, ptr %94, align 4, !tbaa !25
  %95 = getelementptr inbounds nuw i8, ptr %85, i64 24
  store i64 %5, ptr %95, align 8, !tbaa !27
  %96 = getelementptr inbounds nuw i8, ptr %85, i64 32
  store i64 8, ptr %96, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %85, i32 %90) #6, !srcloc !29
  br label %99

97:                                               ; preds = %83
  %98 = getelementptr inbounds nuw i8, ptr %85, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %98, i32 1) #6, !srcloc !30
  br label %99

99:                                               ; preds = %97, %93
  %100 = getelementptr inbounds nuw i8, ptr %85, i64 48
  %101 = load i32, ptr %100, align 8, !tbaa !31
  %102 = icmp eq i32 %101, 0
  br i1 %102, label %2145, label %103

103:                                              ; preds = %99
  %104 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %105 = getelementptr inbounds nuw i8, ptr %85, i64 52
  br label %106

106:                                              ; preds = %109, %103
  %107 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %105) #6, !srcloc !33
  %108 = icmp eq i32 %107, 0
  br i1 %108, label %109, label %113

109:                                              ; preds = %106
  %110 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %111 = sub i64 %110, %104
  %112 = icmp ult i64 %111, 5000000000
  br i1 %112, label %106, label %113, !llvm.loop !34

113:                                              ; preds = %106, %109
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2145

114:                                              ; preds = %69
  br i1 %81, label %115, label %2145

115:                                              ; preds = %114
  %116 = inttoptr i64 %2 to ptr addrspace(1)
  %117 = addrspacecast ptr addrspace(1) %116 to ptr
  %118 = inttoptr i64 %3 to ptr addrspace(1)
  %119 = addrspacecast ptr addrspace(1) %118 to ptr
  %120 = inttoptr i64 %5 to ptr addrspace(1)
  %121 = addrspacecast ptr addrspace(1) %120 to ptr
  %122 = trunc i64 %7 to i32
  %123 = trunc nuw i64 %8 to i32
  %124 = getelementptr inbounds nuw i8, ptr %11, i64 24
  %125 = load ptr, ptr %124, align 8, !tbaa !38
  %126 = load i32, ptr %125, align 4, !tbaa !3
  %127 = icmp ne i32 %126, 0
  %128 = ptrtoint ptr %121 to i64
  %129 = getelementptr inbounds nuw i8, ptr %11, i64 104
  %130 = getelementptr inbounds nuw i8, ptr %11, i64 80
  %131 = load i32, ptr %130, align 8, !tbaa !7
  %132 = getelementptr inbounds nuw i8, ptr %11, i64 92
  %133 = load i32, ptr %132, align 4, !tbaa !18
  %134 = sub i32 %131, %133
  %135 = zext i32 %134 to i64
  %136 = getelementptr inbounds nuw ptr, ptr %129, i64 %135
  %137 = load ptr, ptr %136, align 8, !tbaa !39
  %138 = ptrtoint ptr %137 to i64
  %139 = sub i32 %123, %133
  %140 = getelementptr inbounds nuw i8, ptr %11, i64 96
  %141 = load i32, ptr %140, align 8, !tbaa !19
  %142 = icmp ult i32 %139, %141
  br i1 %142, label %143, label %147

143:                                              ; preds = %115
  %144 = zext i32 %139 to i64
  %145 = getelementptr inbounds nuw ptr, ptr %129, i64 %144
  %146 = load ptr, ptr %145, align 8, !tbaa !39
  br label %147

147:                                              ; preds = %115, %143
  %148 = phi ptr [ %146, %143 ], [ inttoptr (i64 4611686018427387904 to ptr), %115 ]
  %149 = sub i64 %128, %138
  %150 = getelementptr inbounds nuw i8, ptr %148, i64 %149
  %151 = and i1 %127, %142
  %152 = select i1 %151, ptr %121, ptr %150
  %153 = icmp ne i32 %122, 0
  %154 = getelementptr inbounds nuw i8, ptr %11, i64 88
  %155 = load i32, ptr %154, align 8
  %156 = icmp eq i32 %155, 0
  %157 = select i1 %153, i1 %156, i1 false
  %158 = and i1 %142, %157
  br i1 %158, label %576, label %159

159:                                              ; preds = %147
  br i1 %142, label %160, label %171

160:                                              ; preds = %159
  %161 = getelementptr inbounds nuw i8, ptr %11, i64 48
  %162 = load i64, ptr %161, align 8, !tbaa !43
  %163 = icmp ult i64 %4, %162
  br i1 %163, label %576, label %164

164:                                              ; preds = %160
  %165 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %166 = zext nneg i32 %139 to i64
  %167 = shl nuw i64 1, %166
  %168 = load i64, ptr %165, align 8, !tbaa !44
  %169 = and i64 %168, %167
  %170 = icmp eq i64 %169, 0
  br i1 %170, label %576, label %173

171:                                              ; preds = %159
  %172 = icmp ugt i64 %4, 4096
  br i1 %172, label %173, label %576

173:                                              ; preds = %171, %164
  %174 = ptrtoint ptr %119 to i64
  br i1 %142, label %181, label %175

175:                                              ; preds = %173
  %176 = sub i64 %174, %72
  %177 = icmp uge i64 %176, %74
  %178 = sub nuw i64 %74, %176
  %179 = icmp ugt i64 %4, %178
  %180 = select i1 %177, i1 true, i1 %179
  br i1 %180, label %181, label %236

181:                                              ; preds = %173, %175
  %182 = getelementptr inbounds nuw i8, ptr %70, i64 24576
  %183 = getelementptr inbounds nuw i8, ptr %70, i64 27912
  br label %184

184:                                              ; preds = %232, %181
  %185 = phi i32 [ 0, %181 ], [ %233, %232 ]
  %186 = zext i32 %185 to i64
  %187 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %186
  %188 = load i64, ptr %187, align 8, !tbaa !21
  %189 = getelementptr inbounds nuw i8, ptr %187, i64 8
  %190 = load i64, ptr %189, align 8, !tbaa !21
  %191 = sub i64 %174, %188
  %192 = icmp ult i64 %191, %190
  %193 = sub i64 %190, %191
  %194 = icmp ule i64 %4, %193
  %195 = and i1 %192, %194
  %196 = or disjoint i32 %185, 1
  %197 = zext i32 %196 to i64
  %198 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %197
  %199 = load i64, ptr %198, align 8, !tbaa !21
  %200 = getelementptr inbounds nuw i8, ptr %198, i64 8
  %201 = load i64, ptr %200, align 8, !tbaa !21
  %202 = sub i64 %174, %199
  %203 = icmp ult i64 %202, %201
  %204 = sub i64 %201, %202
  %205 = icmp ule i64 %4, %204
  %206 = and i1 %203, %205
  %207 = or i1 %195, %206
  %208 = or disjoint i32 %185, 2
  %209 = zext i32 %208 to i64
  %210 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %209
  %211 = load i64, ptr %210, align 8, !tbaa !21
  %212 = getelementptr inbounds nuw i8, ptr %210, i64 8
  %213 = load i64, ptr %212, align 8, !tbaa !21
  %214 = sub i64 %174, %211
  %215 = icmp ult i64 %214, %213
  %216 = sub i64 %213, %214
  %217 = icmp ule i64 %4, %216
  %218 = and i1 %215, %217
  %219 = or i1 %207, %218
  %220 = or disjoint i32 %185, 3
  %221 = zext i32 %220 to i64
  %222 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %182, i64 %221
  %223 = load i64, ptr %222, align 8, !tbaa !21
  %224 = getelementptr inbounds nuw i8, ptr %222, i64 8
  %225 = load i64, ptr %224, align 8, !tbaa !21
  %226 = sub i64 %174, %223
  %227 = icmp ult i64 %226, %225
  %228 = sub i64 %225, %226
  %229 = icmp ule i64 %4, %228
  %230 = and i1 %227, %229
  %231 = or i1 %219, %230
  br i1 %231, label %236, label %232

232:                                              ; preds = %184
  %233 = add i32 %185, 4
  %234 = load i32, ptr %183, align 8, !tbaa !50
  %235 = icmp ult i32 %233, %234
  br i1 %235, label %184, label %576, !llvm.loop !54

236:                                              ; preds = %184, %175
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %546, label %237

237:                                              ; preds = %236
  %238 = load ptr, ptr %124, align 8, !tbaa !38
  %239 = load i32, ptr %238, align 4, !tbaa !3
  %240 = icmp eq i32 %239, 0
  %241 = ptrtoint ptr %117 to i64
  %242 = load i32, ptr %130, align 8, !tbaa !7
  %243 = load i32, ptr %132, align 4, !tbaa !18
  %244 = sub i32 %242, %243
  %245 = zext i32 %244 to i64
  %246 = getelementptr inbounds nuw ptr, ptr %129, i64 %245
  %247 = load ptr, ptr %246, align 8, !tbaa !39
  %248 = ptrtoint ptr %247 to i64
  %249 = sub i32 %123, %243
  %250 = load i32, ptr %140, align 8, !tbaa !19
  %251 = icmp uge i32 %249, %250
  br i1 %251, label %256, label %252

252:                                              ; preds = %237
  %253 = zext i32 %249 to i64
  %254 = getelementptr inbounds nuw ptr, ptr %129, i64 %253
  %255 = load ptr, ptr %254, align 8, !tbaa !39
  br label %256

256:                                              ; preds = %252, %237
  %257 = phi ptr [ %255, %252 ], [ inttoptr (i64 4611686018427387904 to ptr), %237 ]
  %258 = sub i64 %241, %248
  %259 = getelementptr inbounds nuw i8, ptr %257, i64 %258
  %260 = or i1 %240, %251
  %261 = select i1 %260, ptr %259, ptr %117
  %262 = icmp eq i32 %122, 0
  %263 = ptrtoint ptr %152 to i64
  br i1 %262, label %264, label %281

264:                                              ; preds = %256
  %265 = trunc i64 %6 to i32
  %266 = trunc i64 %263 to i32
  %267 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %266, i64 1
  %268 = lshr i64 %263, 32
  %269 = trunc nuw i64 %268 to i32
  %270 = insertelement <4 x i32> %267, i32 %269, i64 2
  %271 = insertelement <4 x i32> %270, i32 %265, i64 3
  %272 = add i64 %263, 4
  %273 = lshr i64 %6, 32
  %274 = trunc nuw i64 %273 to i32
  %275 = trunc i64 %272 to i32
  %276 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %275, i64 1
  %277 = lshr i64 %272, 32
  %278 = trunc nuw i64 %277 to i32
  %279 = insertelement <4 x i32> %276, i32 %278, i64 2
  %280 = insertelement <4 x i32> %279, i32 %274, i64 3
  br label %292

281:                                              ; preds = %256
  %282 = trunc i64 %263 to i32
  %283 = insertelement <4 x i32> <i32 1577058314, i32 poison, i32 poison, i32 poison>, i32 %282, i64 1
  %284 = lshr i64 %263, 32
  %285 = trunc nuw i64 %284 to i32
  %286 = insertelement <4 x i32> %283, i32 %285, i64 2
  %287 = trunc i64 %6 to i32
  %288 = insertelement <4 x i32> %286, i32 %287, i64 3
  %289 = lshr i64 %6, 32
  %290 = trunc nuw i64 %289 to i32
  %291 = insertelement <4 x i32> <i32 poison, i32 0, i32 0, i32 0>, i32 %290, i64 0
  br label %292

292:                                              ; preds = %281, %264
  %293 = phi <4 x i32> [ %271, %264 ], [ %288, %281 ]
  %294 = phi <4 x i32> [ %280, %264 ], [ %291, %281 ]
  br i1 %19, label %510, label %295

295:                                              ; preds = %292
  %296 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %297 = ptrtoint ptr %261 to i64
  %298 = ptrtoint ptr %119 to i64
  %299 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %300 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %301

301:                                              ; preds = %500, %295
  %302 = phi i64 [ 0, %295 ], [ %508, %500 ]
  %303 = sub nuw i64 %4, %302
  %304 = tail call i64 @llvm.umin.i64(i64 %303, i64 134216704)
  %305 = trunc nuw nsw i64 %304 to i32
  %306 = add nuw nsw i32 %305, 4194271
  %307 = udiv i32 %306, 4194272
  %308 = add i64 %304, %302
  %309 = icmp eq i64 %308, %4
  %310 = zext i1 %309 to i32
  %311 = add nuw nsw i32 %307, %310
  %312 = load ptr, ptr %11, align 8, !tbaa !20
  %313 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %312, i64 %8
  %314 = load ptr, ptr %313, align 8, !tbaa !39
  %315 = getelementptr inbounds nuw i8, ptr %313, i64 24
  %316 = load ptr, ptr %315, align 8, !tbaa !55
  %317 = getelementptr inbounds nuw i8, ptr %313, i64 32
  %318 = load i64, ptr %317, align 8, !tbaa !21
  %319 = getelementptr inbounds nuw i8, ptr %313, i64 40
  %320 = getelementptr inbounds nuw i8, ptr %313, i64 56
  %321 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %320) #6, !srcloc !57
  %322 = getelementptr inbounds nuw i8, ptr %313, i64 48
  %323 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %322) #6, !srcloc !57
  %324 = load ptr, ptr %11, align 8, !tbaa !20
  %325 = getelementptr inbounds nuw i8, ptr %324, i64 238888
  %326 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %325, i64 %8
  %327 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %326) #6, !srcloc !57
  %328 = icmp eq i64 %327, 0
  %329 = shl nuw nsw i32 %311, 5
  %330 = zext nneg i32 %329 to i64
  %331 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %319, i64 %330) #6, !srcloc !58
  %332 = add i64 %331, %330
  %333 = select i1 %328, i32 0, i32 4
  %334 = load i64, ptr %296, align 8, !tbaa !59
  %335 = sub i64 %332, %321
  %336 = icmp ult i64 %335, %318
  %337 = sub i64 %332, %318
  %338 = add i64 %337, 32
  %339 = icmp eq i32 %311, 0
  %340 = add i64 %318, -1
  %341 = icmp eq i64 %323, %331
  br label %342

342:                                              ; preds = %486, %301
  %343 = phi i32 [ %333, %301 ], [ %487, %486 ]
  %344 = phi i64 [ 0, %301 ], [ %488, %486 ]
  %345 = phi i64 [ 0, %301 ], [ %489, %486 ]
  %346 = phi i32 [ 24, %301 ], [ %413, %486 ]
  %347 = icmp slt i32 %343, 2
  br i1 %347, label %348, label %401

348:                                              ; preds = %342
  br i1 %336, label %367, label %349

349:                                              ; preds = %348
  %350 = load ptr, ptr %11, align 8, !tbaa !20
  %351 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %350, i64 %8
  %352 = getelementptr inbounds nuw i8, ptr %351, i64 56
  %353 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %352) #6, !srcloc !60
  %354 = icmp ult i64 %353, %338
  br i1 %354, label %355, label %367

355:                                              ; preds = %349
  %356 = getelementptr inbounds nuw i8, ptr %351, i64 8
  %357 = load ptr, ptr %356, align 8, !tbaa !61
  %358 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %357) #6, !srcloc !60
  %359 = icmp ult i64 %358, %338
  br i1 %359, label %361, label %360

360:                                              ; preds = %355
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %352, i64 %358) #6, !srcloc !64
  br label %367

361:                                              ; preds = %355
  %362 = icmp eq i32 %343, 0
  br i1 %362, label %363, label %401

363:                                              ; preds = %361
  %364 = load ptr, ptr %11, align 8, !tbaa !20
  %365 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %364, i64 %8
  %366 = getelementptr inbounds nuw i8, ptr %365, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %366, i64 1) #6, !srcloc !49
  br label %401

367:                                              ; preds = %360, %349, %348
  br i1 %339, label %401, label %368

368:                                              ; preds = %367, %368
  %369 = phi i32 [ %399, %368 ], [ 0, %367 ]
  %370 = shl i32 %369, 5
  %371 = zext i32 %370 to i64
  %372 = add i64 %331, %371
  %373 = and i64 %372, %340
  %374 = zext nneg i32 %369 to i64
  %375 = mul nuw nsw i64 %374, 4194272
  %376 = add i64 %375, %302
  %377 = sub i64 %4, %376
  %378 = tail call i64 @llvm.umin.i64(i64 %377, i64 4194272)
  %379 = trunc nuw nsw i64 %378 to i32
  %380 = add i64 %376, %297
  %381 = add i64 %376, %298
  %382 = add nsw i32 %379, -1
  %383 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %382, i64 1
  %384 = trunc i64 %381 to i32
  %385 = insertelement <4 x i32> %383, i32 %384, i64 3
  %386 = lshr i64 %381, 32
  %387 = trunc nuw i64 %386 to i32
  %388 = trunc i64 %380 to i32
  %389 = lshr i64 %380, 32
  %390 = trunc nuw i64 %389 to i32
  %391 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %387, i64 0
  %392 = insertelement <4 x i32> %391, i32 %388, i64 1
  %393 = insertelement <4 x i32> %392, i32 %390, i64 2
  %394 = icmp samesign ult i32 %369, %307
  %395 = select i1 %394, <4 x i32> %385, <4 x i32> %293
  %396 = select i1 %394, <4 x i32> %393, <4 x i32> %294
  %397 = getelementptr inbounds nuw i8, ptr %314, i64 %373
  store <4 x i32> %395, ptr %397, align 16, !tbaa !45
  %398 = getelementptr inbounds nuw i8, ptr %397, i64 16
  store <4 x i32> %396, ptr %398, align 16, !tbaa !45
  %399 = add nuw nsw i32 %369, 1
  %400 = icmp samesign ult i32 %399, %311
  br i1 %400, label %368, label %401, !llvm.loop !65

401:                                              ; preds = %368, %367, %363, %361, %342
  %402 = phi i32 [ %343, %342 ], [ 1, %361 ], [ 1, %363 ], [ 2, %367 ], [ 2, %368 ]
  %403 = icmp eq i32 %402, 2
  br i1 %403, label %404, label %409

404:                                              ; preds = %401
  br i1 %341, label %408, label %405

405:                                              ; preds = %404
  %406 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %322) #6, !srcloc !57
  %407 = icmp eq i64 %406, %331
  br i1 %407, label %408, label %409

408:                                              ; preds = %405, %404
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %316, i64 %332) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %322, i64 %332) #6, !srcloc !67
  br label %409

409:                                              ; preds = %408, %405, %401
  %410 = phi i32 [ 3, %408 ], [ %402, %401 ], [ 2, %405 ]
  %411 = icmp samesign ugt i32 %410, 2
  br i1 %411, label %490, label %412

412:                                              ; preds = %409
  %413 = add i32 %346, 1
  %414 = and i32 %413, 31
  %415 = icmp eq i32 %414, 0
  br i1 %415, label %416, label %486

416:                                              ; preds = %412
  %417 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %418 = icmp eq i64 %345, 0
  br i1 %418, label %442, label %419

419:                                              ; preds = %416
  %420 = icmp eq i32 %410, 1
  br i1 %420, label %421, label %435

421:                                              ; preds = %419
  %422 = load ptr, ptr %11, align 8, !tbaa !20
  %423 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %422, i64 %8
  %424 = getelementptr inbounds nuw i8, ptr %423, i64 27944
  %425 = getelementptr inbounds nuw i8, ptr %423, i64 27952
  %426 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %425) #6, !srcloc !57
  %427 = add i64 %426, 2000
  %428 = icmp ugt i64 %417, %427
  br i1 %428, label %429, label %435

429:                                              ; preds = %421
  %430 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %425, i64 %426, i64 %417) #6, !srcloc !68
  %431 = icmp eq i64 %430, %426
  br i1 %431, label %432, label %435

432:                                              ; preds = %429
  %433 = tail call i64 @llvm.umax.i64(i64 %345, i64 %426)
  %434 = sub i64 %417, %433
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %424, i64 %434) #6, !srcloc !49
  br label %435

435:                                              ; preds = %432, %429, %421, %419
  %436 = load ptr, ptr %11, align 8, !tbaa !20
  %437 = getelementptr inbounds nuw i8, ptr %436, i64 238888
  %438 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %437, i64 %8
  %439 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %438) #6, !srcloc !57
  %440 = icmp eq i64 %439, 0
  %441 = select i1 %440, i32 %410, i32 4
  br label %442

442:                                              ; preds = %435, %416
  %443 = phi i32 [ %410, %416 ], [ %441, %435 ]
  %444 = phi i64 [ %417, %416 ], [ %345, %435 ]
  %445 = and i32 %413, 992
  %446 = icmp eq i32 %445, 0
  br i1 %446, label %447, label %486

447:                                              ; preds = %442
  %448 = sub i64 %417, %444
  %449 = load ptr, ptr %299, align 8, !tbaa !69
  %450 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %449) #6, !srcloc !33
  %451 = icmp eq i32 %450, 0
  br i1 %451, label %452, label %483

452:                                              ; preds = %447
  %453 = icmp ult i64 %448, 50000000
  br i1 %453, label %454, label %456

454:                                              ; preds = %452
  %455 = icmp ugt i64 %448, %334
  br label %483

456:                                              ; preds = %452
  %457 = load ptr, ptr %300, align 8, !tbaa !70
  %458 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %457) #6, !srcloc !57
  %459 = icmp eq i64 %344, 0
  %460 = select i1 %459, i64 %458, i64 %344
  %461 = getelementptr inbounds nuw i8, ptr %457, i64 24
  %462 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %461) #6, !srcloc !57
  %463 = icmp ugt i64 %460, %462
  br i1 %463, label %466, label %464

464:                                              ; preds = %456
  %465 = getelementptr inbounds nuw i8, ptr %457, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %465, i64 1) #6, !srcloc !64
  br label %466

466:                                              ; preds = %464, %456
  %467 = sub i64 %458, %460
  %468 = add i64 %467, 125000000
  %469 = tail call i64 @llvm.umin.i64(i64 %448, i64 %468)
  %470 = icmp ugt i64 %469, %334
  %471 = lshr i64 %448, 5
  %472 = icmp ugt i64 %471, %334
  %473 = or i1 %472, %470
  br i1 %473, label %483, label %474

474:                                              ; preds = %466
  %475 = getelementptr inbounds nuw i8, ptr %457, i64 16
  %476 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %475) #6, !srcloc !57
  %477 = icmp eq i64 %476, 0
  br i1 %477, label %478, label %483

478:                                              ; preds = %474
  %479 = icmp ugt i64 %467, 199999999
  br i1 %479, label %480, label %483

480:                                              ; preds = %478
  %481 = getelementptr inbounds nuw i8, ptr %457, i64 8
  %482 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %481) #6, !srcloc !57
  br label %483

483:                                              ; preds = %480, %478, %474, %466, %454, %447
  %484 = phi i64 [ %344, %454 ], [ %460, %466 ], [ %460, %480 ], [ %460, %478 ], [ %460, %474 ], [ %344, %447 ]
  %485 = phi i1 [ %455, %454 ], [ true, %466 ], [ false, %480 ], [ false, %478 ], [ true, %474 ], [ true, %447 ]
  br i1 %485, label %490, label %486

486:                                              ; preds = %483, %442, %412
  %487 = phi i32 [ %443, %483 ], [ %443, %442 ], [ %410, %412 ]
  %488 = phi i64 [ %484, %483 ], [ %344, %442 ], [ %344, %412 ]
  %489 = phi i64 [ %444, %483 ], [ %444, %442 ], [ %345, %412 ]
  br label %342, !llvm.loop !71

490:                                              ; preds = %483, %409
  %491 = phi i32 [ %410, %409 ], [ %443, %483 ]
  %492 = icmp eq i32 %491, 3
  br i1 %492, label %497, label %493

493:                                              ; preds = %490
  %494 = load ptr, ptr %11, align 8, !tbaa !20
  %495 = getelementptr inbounds nuw i8, ptr %494, i64 238888
  %496 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %495, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %496, i64 %330) #6, !srcloc !49
  br label %497

497:                                              ; preds = %493, %490
  %498 = phi i64 [ 0, %493 ], [ %332, %490 ]
  %499 = icmp ne i64 %498, 0
  br i1 %499, label %500, label %510

500:                                              ; preds = %497
  %501 = load ptr, ptr %11, align 8, !tbaa !20
  %502 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %501, i64 %8
  %503 = getelementptr inbounds nuw i8, ptr %502, i64 16400
  %504 = zext nneg i32 %307 to i64
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %503, i64 %504) #6, !srcloc !49
  %505 = load ptr, ptr %11, align 8, !tbaa !20
  %506 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %505, i64 %8
  %507 = getelementptr inbounds nuw i8, ptr %506, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %507, i64 %304) #6, !srcloc !49
  %508 = add i64 %302, 134216704
  %509 = icmp ult i64 %508, %4
  br i1 %509, label %301, label %510, !llvm.loop !72

510:                                              ; preds = %497, %500, %292
  %511 = phi i1 [ false, %292 ], [ %499, %500 ], [ %499, %497 ]
  br i1 %511, label %544, label %512

512:                                              ; preds = %510
  %513 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %514 = load ptr, ptr %513, align 8, !tbaa !22
  %515 = getelementptr inbounds nuw i8, ptr %514, i64 4
  %516 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %515) #6, !srcloc !23
  %517 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %518 = load ptr, ptr %517, align 8, !tbaa !24
  %519 = add i32 %516, 1
  %520 = cmpxchg ptr %518, i32 %516, i32 %519 seq_cst seq_cst, align 4
  %521 = extractvalue { i32, i1 } %520, 1
  br i1 %521, label %522, label %527

522:                                              ; preds = %512
  %523 = getelementptr inbounds nuw i8, ptr %514, i64 12
  store i32 2, ptr %523, align 4, !tbaa !25
  %524 = getelementptr inbounds nuw i8, ptr %514, i64 16
  store i32 %123, ptr %524, align 8, !tbaa !40
  %525 = getelementptr inbounds nuw i8, ptr %514, i64 20
  store i32 0, ptr %525, align 4, !tbaa !41
  %526 = getelementptr inbounds nuw i8, ptr %514, i64 24
  store i64 0, ptr %526, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %514, i32 %519) #6, !srcloc !29
  br label %529

527:                                              ; preds = %512
  %528 = getelementptr inbounds nuw i8, ptr %514, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %528, i32 1) #6, !srcloc !30
  br label %529

529:                                              ; preds = %527, %522
  %530 = getelementptr inbounds nuw i8, ptr %514, i64 48
  %531 = load i32, ptr %530, align 8, !tbaa !31
  %532 = icmp eq i32 %531, 0
  br i1 %532, label %544, label %533

533:                                              ; preds = %529
  %534 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %535 = getelementptr inbounds nuw i8, ptr %514, i64 52
  br label %536

536:                                              ; preds = %539, %533
  %537 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %535) #6, !srcloc !33
  %538 = icmp eq i32 %537, 0
  br i1 %538, label %539, label %543

539:                                              ; preds = %536
  %540 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %541 = sub i64 %540, %534
  %542 = icmp ult i64 %541, 5000000000
  br i1 %542, label %536, label %543, !llvm.loop !34

543:                                              ; preds = %539, %536
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %544

544:                                              ; preds = %529, %543, %510
  %545 = zext i1 %511 to i32
  br label %546

546:                                              ; preds = %544, %236
  %547 = phi i32 [ %545, %544 ], [ 1, %236 ]
  %548 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %547, i32 0, i32 31)
  %549 = zext i32 %548 to i64
  %550 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %551 = zext i32 %550 to i64
  %552 = shl nuw i64 %551, 32
  %553 = or disjoint i64 %552, %549
  %554 = zext nneg i32 %12 to i64
  br label %555

555:                                              ; preds = %546, %555
  %556 = phi i64 [ %553, %546 ], [ %572, %555 ]
  %557 = phi i32 [ 0, %546 ], [ %571, %555 ]
  %558 = phi i64 [ 0, %546 ], [ %570, %555 ]
  %559 = and i64 %556, 15
  %560 = icmp ult i64 %556, 16
  %561 = select i1 %560, i64 0, i64 16
  %562 = or disjoint i64 %561, %559
  %563 = icmp samesign ugt i64 %562, %554
  %564 = zext i1 %563 to i32
  %565 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %564) #6, !srcloc !73
  %566 = and i32 %565, 15
  %567 = zext nneg i32 %566 to i64
  %568 = zext nneg i32 %557 to i64
  %569 = shl i64 %567, %568
  %570 = or i64 %569, %558
  %571 = add i32 %557, 4
  %572 = lshr i64 %556, 4
  %573 = icmp ugt i32 %565, 15
  br i1 %573, label %555, label %574, !llvm.loop !74

574:                                              ; preds = %555
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %575 = icmp ne i64 %570, 0
  br label %2142

576:                                              ; preds = %232, %171, %164, %160, %147
  %577 = ptrtoint ptr %117 to i64
  br i1 %142, label %578, label %582

578:                                              ; preds = %576
  %579 = zext i32 %139 to i64
  %580 = getelementptr inbounds nuw ptr, ptr %129, i64 %579
  %581 = load ptr, ptr %580, align 8, !tbaa !39
  br label %582

582:                                              ; preds = %576, %578
  %583 = phi ptr [ %581, %578 ], [ inttoptr (i64 4611686018427387904 to ptr), %576 ]
  %584 = sub i64 %577, %138
  %585 = getelementptr inbounds nuw i8, ptr %583, i64 %584
  %586 = select i1 %151, ptr %117, ptr %585
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %587 = load i32, ptr %132, align 4, !tbaa !18
  %588 = sub i32 %123, %587
  %589 = load i32, ptr %140, align 8, !tbaa !19
  %590 = icmp ult i32 %588, %589
  br i1 %590, label %591, label %720

591:                                              ; preds = %582
  %592 = getelementptr inbounds nuw i8, ptr %11, i64 48
  %593 = load i64, ptr %592, align 8, !tbaa !43
  %594 = icmp ult i64 %4, %593
  br i1 %594, label %602, label %595

595:                                              ; preds = %591
  %596 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %597 = zext nneg i32 %588 to i64
  %598 = shl nuw i64 1, %597
  %599 = load i64, ptr %596, align 8, !tbaa !44
  %600 = and i64 %599, %598
  %601 = icmp eq i64 %600, 0
  br i1 %601, label %602, label %722

602:                                              ; preds = %591, %595
  %603 = ptrtoint ptr %586 to i64
  %604 = ptrtoint ptr %119 to i64
  %605 = xor i64 %603, %604
  %606 = and i64 %605, 15
  %607 = icmp eq i64 %606, 0
  %608 = and i64 %605, 3
  %609 = icmp eq i64 %608, 0
  %610 = select i1 %609, i64 4, i64 1
  %611 = select i1 %607, i64 16, i64 %610
  %612 = icmp eq i64 %611, 1
  %613 = sub i64 0, %603
  %614 = add nsw i64 %611, -1
  %615 = and i64 %614, %613
  %616 = tail call i64 @llvm.umin.i64(i64 %4, i64 %615)
  %617 = select i1 %612, i64 %4, i64 %616
  %618 = sub i64 %4, %617
  %619 = sub nsw i64 0, %611
  %620 = and i64 %618, %619
  %621 = getelementptr inbounds nuw i8, ptr %586, i64 %617
  %622 = getelementptr inbounds nuw i8, ptr %119, i64 %617
  %623 = zext nneg i32 %12 to i64
  br i1 %607, label %624, label %672

624:                                              ; preds = %602
  %625 = lshr i64 %620, 4
  %626 = icmp samesign ugt i64 %625, %623
  br i1 %626, label %627, label %695

627:                                              ; preds = %624
  %628 = shl i64 %0, 2
  %629 = and i64 %628, 4294967292
  %630 = and i64 %0, 4294967295
  %631 = shl i64 %0, 1
  %632 = and i64 %631, 4294967294
  %633 = mul i64 %0, 3
  %634 = and i64 %633, 4294967295
  br label %635

635:                                              ; preds = %627, %669
  %636 = phi i64 [ %623, %627 ], [ %670, %669 ]
  %637 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %636
  %638 = load <4 x i32>, ptr %637, align 16, !tbaa !45
  %639 = add nuw nsw i64 %636, %630
  %640 = icmp samesign ult i64 %639, %625
  br i1 %640, label %641, label %644

641:                                              ; preds = %635
  %642 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %639
  %643 = load <4 x i32>, ptr %642, align 16, !tbaa !45
  br label %644

644:                                              ; preds = %641, %635
  %645 = phi <4 x i32> [ %643, %641 ], [ zeroinitializer, %635 ]
  %646 = add nuw nsw i64 %636, %632
  %647 = icmp samesign ult i64 %646, %625
  br i1 %647, label %648, label %651

648:                                              ; preds = %644
  %649 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %646
  %650 = load <4 x i32>, ptr %649, align 16, !tbaa !45
  br label %651

651:                                              ; preds = %648, %644
  %652 = phi <4 x i32> [ %650, %648 ], [ zeroinitializer, %644 ]
  %653 = add nuw nsw i64 %636, %634
  %654 = icmp samesign ult i64 %653, %625
  br i1 %654, label %655, label %658

655:                                              ; preds = %651
  %656 = getelementptr inbounds nuw <4 x i32>, ptr %622, i64 %653
  %657 = load <4 x i32>, ptr %656, align 16, !tbaa !45
  br label %658

658:                                              ; preds = %651, %655
  %659 = phi <4 x i32> [ %657, %655 ], [ zeroinitializer, %651 ]
  %660 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %636
  store <4 x i32> %638, ptr %660, align 16, !tbaa !45
  br i1 %640, label %661, label %663

661:                                              ; preds = %658
  %662 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %639
  store <4 x i32> %645, ptr %662, align 16, !tbaa !45
  br label %663

663:                                              ; preds = %661, %658
  br i1 %647, label %664, label %666

664:                                              ; preds = %663
  %665 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %646
  store <4 x i32> %652, ptr %665, align 16, !tbaa !45
  br label %666

666:                                              ; preds = %664, %663
  br i1 %654, label %667, label %669

667:                                              ; preds = %666
  %668 = getelementptr inbounds nuw <4 x i32>, ptr %621, i64 %653
  store <4 x i32> %659, ptr %668, align 16, !tbaa !45
  br label %669

669:                                              ; preds = %667, %666
  %670 = add nuw nsw i64 %636, %629
  %671 = icmp samesign ult i64 %670, %625
  br i1 %671, label %635, label %695, !llvm.loop !46

672:                                              ; preds = %602
  %673 = lshr i64 %620, 2
  %674 = icmp samesign ugt i64 %673, %623
  br i1 %674, label %675, label %695

675:                                              ; preds = %672
  %676 = shl i64 %0, 1
  %677 = and i64 %676, 4294967294
  %678 = and i64 %0, 4294967295
  br label %679

679:                                              ; preds = %675, %689
  %680 = phi i64 [ %623, %675 ], [ %693, %689 ]
  %681 = getelementptr inbounds nuw i32, ptr %622, i64 %680
  %682 = load i32, ptr %681, align 4, !tbaa !3
  %683 = add nuw nsw i64 %680, %678
  %684 = icmp samesign ult i64 %683, %673
  br i1 %684, label %685, label %689

685:                                              ; preds = %679
  %686 = getelementptr inbounds nuw i32, ptr %622, i64 %683
  %687 = load i32, ptr %686, align 4, !tbaa !3
  %688 = getelementptr inbounds nuw i32, ptr %621, i64 %680
  store i32 %682, ptr %688, align 4, !tbaa !3
  br label %689

689:                                              ; preds = %679, %685
  %690 = phi i64 [ %683, %685 ], [ %680, %679 ]
  %691 = phi i32 [ %687, %685 ], [ %682, %679 ]
  %692 = getelementptr inbounds nuw i32, ptr %621, i64 %690
  store i32 %691, ptr %692, align 4, !tbaa !3
  %693 = add nuw nsw i64 %680, %677
  %694 = icmp samesign ult i64 %693, %673
  br i1 %694, label %679, label %695, !llvm.loop !47

695:                                              ; preds = %689, %669, %672, %624
  %696 = sub i64 %4, %620
  %697 = icmp ugt i64 %696, %623
  br i1 %697, label %698, label %710

698:                                              ; preds = %695
  %699 = and i64 %0, 4294967295
  br label %700

700:                                              ; preds = %698, %700
  %701 = phi i64 [ %623, %698 ], [ %708, %700 ]
  %702 = icmp ult i64 %701, %617
  %703 = select i1 %702, i64 0, i64 %620
  %704 = add i64 %703, %701
  %705 = getelementptr inbounds nuw i8, ptr %119, i64 %704
  %706 = load i8, ptr %705, align 1, !tbaa !45
  %707 = getelementptr inbounds nuw i8, ptr %586, i64 %704
  store i8 %706, ptr %707, align 1, !tbaa !45
  %708 = add i64 %701, %699
  %709 = icmp ult i64 %708, %696
  br i1 %709, label %700, label %710, !llvm.loop !48

710:                                              ; preds = %700, %695
  %711 = or i1 %13, %19
  br i1 %711, label %719, label %712

712:                                              ; preds = %710
  %713 = load ptr, ptr %11, align 8, !tbaa !20
  %714 = getelementptr inbounds nuw i8, ptr %713, i64 16384
  %715 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %714, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %715, i64 1) #6, !srcloc !49
  %716 = load ptr, ptr %11, align 8, !tbaa !20
  %717 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %716, i64 %8
  %718 = getelementptr inbounds nuw i8, ptr %717, i64 16392
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %718, i64 %4) #6, !srcloc !49
  br label %719

719:                                              ; preds = %712, %710
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br label %1748

720:                                              ; preds = %582
  %721 = icmp ugt i64 %4, 4096
  br i1 %721, label %722, label %1079

722:                                              ; preds = %595, %720
  %723 = load ptr, ptr %11, align 8, !tbaa !20
  br i1 %590, label %724, label %726

724:                                              ; preds = %722
  %725 = ptrtoint ptr %119 to i64
  br label %737

726:                                              ; preds = %722
  %727 = getelementptr inbounds nuw i8, ptr %723, i64 236824
  %728 = load i64, ptr %727, align 8, !tbaa !21
  %729 = getelementptr inbounds nuw i8, ptr %723, i64 236832
  %730 = load i64, ptr %729, align 8, !tbaa !21
  %731 = ptrtoint ptr %119 to i64
  %732 = sub i64 %731, %728
  %733 = icmp uge i64 %732, %730
  %734 = sub nuw i64 %730, %732
  %735 = icmp ugt i64 %4, %734
  %736 = select i1 %733, i1 true, i1 %735
  br i1 %736, label %737, label %793

737:                                              ; preds = %724, %726
  %738 = phi i64 [ %725, %724 ], [ %731, %726 ]
  %739 = getelementptr inbounds nuw i8, ptr %723, i64 24576
  %740 = getelementptr inbounds nuw i8, ptr %723, i64 27912
  br label %741

741:                                              ; preds = %789, %737
  %742 = phi i32 [ 0, %737 ], [ %790, %789 ]
  %743 = zext i32 %742 to i64
  %744 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %743
  %745 = load i64, ptr %744, align 8, !tbaa !21
  %746 = getelementptr inbounds nuw i8, ptr %744, i64 8
  %747 = load i64, ptr %746, align 8, !tbaa !21
  %748 = sub i64 %738, %745
  %749 = icmp ult i64 %748, %747
  %750 = sub i64 %747, %748
  %751 = icmp ule i64 %4, %750
  %752 = and i1 %749, %751
  %753 = or disjoint i32 %742, 1
  %754 = zext i32 %753 to i64
  %755 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %754
  %756 = load i64, ptr %755, align 8, !tbaa !21
  %757 = getelementptr inbounds nuw i8, ptr %755, i64 8
  %758 = load i64, ptr %757, align 8, !tbaa !21
  %759 = sub i64 %738, %756
  %760 = icmp ult i64 %759, %758
  %761 = sub i64 %758, %759
  %762 = icmp ule i64 %4, %761
  %763 = and i1 %760, %762
  %764 = or i1 %752, %763
  %765 = or disjoint i32 %742, 2
  %766 = zext i32 %765 to i64
  %767 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %766
  %768 = load i64, ptr %767, align 8, !tbaa !21
  %769 = getelementptr inbounds nuw i8, ptr %767, i64 8
  %770 = load i64, ptr %769, align 8, !tbaa !21
  %771 = sub i64 %738, %768
  %772 = icmp ult i64 %771, %770
  %773 = sub i64 %770, %771
  %774 = icmp ule i64 %4, %773
  %775 = and i1 %772, %774
  %776 = or i1 %764, %775
  %777 = or disjoint i32 %742, 3
  %778 = zext i32 %777 to i64
  %779 = getelementptr inbounds nuw %"struct.moeshmem::Region", ptr %739, i64 %778
  %780 = load i64, ptr %779, align 8, !tbaa !21
  %781 = getelementptr inbounds nuw i8, ptr %779, i64 8
  %782 = load i64, ptr %781, align 8, !tbaa !21
  %783 = sub i64 %738, %780
  %784 = icmp ult i64 %783, %782
  %785 = sub i64 %782, %783
  %786 = icmp ule i64 %4, %785
  %787 = and i1 %784, %786
  %788 = or i1 %776, %787
  br i1 %788, label %793, label %789

789:                                              ; preds = %741
  %790 = add i32 %742, 4
  %791 = load i32, ptr %740, align 8, !tbaa !50
  %792 = icmp ult i32 %790, %791
  br i1 %792, label %741, label %1079, !llvm.loop !54

793:                                              ; preds = %741, %726
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %1049, label %794

794:                                              ; preds = %793
  br i1 %19, label %1013, label %795

795:                                              ; preds = %794
  %796 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %797 = ptrtoint ptr %586 to i64
  %798 = ptrtoint ptr %119 to i64
  %799 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %800 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %801

801:                                              ; preds = %1003, %795
  %802 = phi i64 [ %4, %795 ], [ %1012, %1003 ]
  %803 = phi i64 [ 0, %795 ], [ %1010, %1003 ]
  %804 = tail call i64 @llvm.umin.i64(i64 %802, i64 134216704)
  %805 = trunc nuw nsw i64 %804 to i32
  %806 = add nuw nsw i32 %805, 4194271
  %807 = udiv i32 %806, 4194272
  %808 = tail call i32 @llvm.umax.i32(i32 %807, i32 1)
  %809 = sub nuw i64 %4, %803
  %810 = tail call i64 @llvm.umin.i64(i64 %809, i64 134216704)
  %811 = trunc nuw nsw i64 %810 to i32
  %812 = add nuw nsw i32 %811, 4194271
  %813 = udiv i32 %812, 4194272
  %814 = load ptr, ptr %11, align 8, !tbaa !20
  %815 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %814, i64 %8
  %816 = load ptr, ptr %815, align 8, !tbaa !39
  %817 = getelementptr inbounds nuw i8, ptr %815, i64 24
  %818 = load ptr, ptr %817, align 8, !tbaa !55
  %819 = getelementptr inbounds nuw i8, ptr %815, i64 32
  %820 = load i64, ptr %819, align 8, !tbaa !21
  %821 = getelementptr inbounds nuw i8, ptr %815, i64 40
  %822 = getelementptr inbounds nuw i8, ptr %815, i64 56
  %823 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %822) #6, !srcloc !57
  %824 = getelementptr inbounds nuw i8, ptr %815, i64 48
  %825 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %824) #6, !srcloc !57
  %826 = load ptr, ptr %11, align 8, !tbaa !20
  %827 = getelementptr inbounds nuw i8, ptr %826, i64 238888
  %828 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %827, i64 %8
  %829 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %828) #6, !srcloc !57
  %830 = icmp eq i64 %829, 0
  %831 = zext nneg i32 %813 to i64
  %832 = shl nuw nsw i64 %831, 5
  %833 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %821, i64 %832) #6, !srcloc !58
  %834 = shl nuw nsw i32 %813, 5
  %835 = zext nneg i32 %834 to i64
  %836 = add i64 %833, %835
  %837 = select i1 %830, i32 0, i32 4
  %838 = load i64, ptr %796, align 8, !tbaa !59
  %839 = sub i64 %836, %823
  %840 = icmp ult i64 %839, %820
  %841 = sub i64 %836, %820
  %842 = add i64 %841, 32
  %843 = add i64 %820, -1
  %844 = icmp eq i64 %825, %833
  br label %845

845:                                              ; preds = %989, %801
  %846 = phi i32 [ %837, %801 ], [ %990, %989 ]
  %847 = phi i64 [ 0, %801 ], [ %991, %989 ]
  %848 = phi i64 [ 0, %801 ], [ %992, %989 ]
  %849 = phi i32 [ 24, %801 ], [ %916, %989 ]
  %850 = icmp slt i32 %846, 2
  br i1 %850, label %851, label %904

851:                                              ; preds = %845
  br i1 %840, label %852, label %853

852:                                              ; preds = %864, %853, %851
  br label %871

853:                                              ; preds = %851
  %854 = load ptr, ptr %11, align 8, !tbaa !20
  %855 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %854, i64 %8
  %856 = getelementptr inbounds nuw i8, ptr %855, i64 56
  %857 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %856) #6, !srcloc !60
  %858 = icmp ult i64 %857, %842
  br i1 %858, label %859, label %852

859:                                              ; preds = %853
  %860 = getelementptr inbounds nuw i8, ptr %855, i64 8
  %861 = load ptr, ptr %860, align 8, !tbaa !61
  %862 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %861) #6, !srcloc !60
  %863 = icmp ult i64 %862, %842
  br i1 %863, label %865, label %864

864:                                              ; preds = %859
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %856, i64 %862) #6, !srcloc !64
  br label %852

865:                                              ; preds = %859
  %866 = icmp eq i32 %846, 0
  br i1 %866, label %867, label %904

867:                                              ; preds = %865
  %868 = load ptr, ptr %11, align 8, !tbaa !20
  %869 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %868, i64 %8
  %870 = getelementptr inbounds nuw i8, ptr %869, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %870, i64 1) #6, !srcloc !49
  br label %904

871:                                              ; preds = %852, %871
  %872 = phi i32 [ %902, %871 ], [ 0, %852 ]
  %873 = shl i32 %872, 5
  %874 = zext i32 %873 to i64
  %875 = add i64 %833, %874
  %876 = and i64 %875, %843
  %877 = zext nneg i32 %872 to i64
  %878 = mul nuw nsw i64 %877, 4194272
  %879 = add i64 %878, %803
  %880 = sub i64 %4, %879
  %881 = tail call i64 @llvm.umin.i64(i64 %880, i64 4194272)
  %882 = trunc nuw nsw i64 %881 to i32
  %883 = add i64 %879, %797
  %884 = add i64 %879, %798
  %885 = add nsw i32 %882, -1
  %886 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %885, i64 1
  %887 = trunc i64 %884 to i32
  %888 = insertelement <4 x i32> %886, i32 %887, i64 3
  %889 = lshr i64 %884, 32
  %890 = trunc nuw i64 %889 to i32
  %891 = trunc i64 %883 to i32
  %892 = lshr i64 %883, 32
  %893 = trunc nuw i64 %892 to i32
  %894 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %890, i64 0
  %895 = insertelement <4 x i32> %894, i32 %891, i64 1
  %896 = insertelement <4 x i32> %895, i32 %893, i64 2
  %897 = icmp samesign ult i32 %872, %813
  %898 = select i1 %897, <4 x i32> %888, <4 x i32> zeroinitializer
  %899 = select i1 %897, <4 x i32> %896, <4 x i32> zeroinitializer
  %900 = getelementptr inbounds nuw i8, ptr %816, i64 %876
  store <4 x i32> %898, ptr %900, align 16, !tbaa !45
  %901 = getelementptr inbounds nuw i8, ptr %900, i64 16
  store <4 x i32> %899, ptr %901, align 16, !tbaa !45
  %902 = add nuw nsw i32 %872, 1
  %903 = icmp eq i32 %902, %808
  br i1 %903, label %904, label %871, !llvm.loop !65

904:                                              ; preds = %871, %867, %865, %845
  %905 = phi i32 [ %846, %845 ], [ 1, %865 ], [ 1, %867 ], [ 2, %871 ]
  %906 = icmp eq i32 %905, 2
  br i1 %906, label %907, label %912

907:                                              ; preds = %904
  br i1 %844, label %911, label %908

908:                                              ; preds = %907
  %909 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %824) #6, !srcloc !57
  %910 = icmp eq i64 %909, %833
  br i1 %910, label %911, label %912

911:                                              ; preds = %908, %907
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %818, i64 %836) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %824, i64 %836) #6, !srcloc !67
  br label %912

912:                                              ; preds = %911, %908, %904
  %913 = phi i32 [ 3, %911 ], [ %905, %904 ], [ 2, %908 ]
  %914 = icmp samesign ugt i32 %913, 2
  br i1 %914, label %993, label %915

915:                                              ; preds = %912
  %916 = add i32 %849, 1
  %917 = and i32 %916, 31
  %918 = icmp eq i32 %917, 0
  br i1 %918, label %919, label %989

919:                                              ; preds = %915
  %920 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %921 = icmp eq i64 %848, 0
  br i1 %921, label %945, label %922

922:                                              ; preds = %919
  %923 = icmp eq i32 %913, 1
  br i1 %923, label %924, label %938

924:                                              ; preds = %922
  %925 = load ptr, ptr %11, align 8, !tbaa !20
  %926 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %925, i64 %8
  %927 = getelementptr inbounds nuw i8, ptr %926, i64 27944
  %928 = getelementptr inbounds nuw i8, ptr %926, i64 27952
  %929 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %928) #6, !srcloc !57
  %930 = add i64 %929, 2000
  %931 = icmp ugt i64 %920, %930
  br i1 %931, label %932, label %938

932:                                              ; preds = %924
  %933 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %928, i64 %929, i64 %920) #6, !srcloc !68
  %934 = icmp eq i64 %933, %929
  br i1 %934, label %935, label %938

935:                                              ; preds = %932
  %936 = tail call i64 @llvm.umax.i64(i64 %848, i64 %929)
  %937 = sub i64 %920, %936
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %927, i64 %937) #6, !srcloc !49
  br label %938

938:                                              ; preds = %935, %932, %924, %922
  %939 = load ptr, ptr %11, align 8, !tbaa !20
  %940 = getelementptr inbounds nuw i8, ptr %939, i64 238888
  %941 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %940, i64 %8
  %942 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %941) #6, !srcloc !57
  %943 = icmp eq i64 %942, 0
  %944 = select i1 %943, i32 %913, i32 4
  br label %945

945:                                              ; preds = %938, %919
  %946 = phi i32 [ %913, %919 ], [ %944, %938 ]
  %947 = phi i64 [ %920, %919 ], [ %848, %938 ]
  %948 = and i32 %916, 992
  %949 = icmp eq i32 %948, 0
  br i1 %949, label %950, label %989

950:                                              ; preds = %945
  %951 = sub i64 %920, %947
  %952 = load ptr, ptr %799, align 8, !tbaa !69
  %953 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %952) #6, !srcloc !33
  %954 = icmp eq i32 %953, 0
  br i1 %954, label %955, label %986

955:                                              ; preds = %950
  %956 = icmp ult i64 %951, 50000000
  br i1 %956, label %957, label %959

957:                                              ; preds = %955
  %958 = icmp ugt i64 %951, %838
  br label %986

959:                                              ; preds = %955
  %960 = load ptr, ptr %800, align 8, !tbaa !70
  %961 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %960) #6, !srcloc !57
  %962 = icmp eq i64 %847, 0
  %963 = select i1 %962, i64 %961, i64 %847
  %964 = getelementptr inbounds nuw i8, ptr %960, i64 24
  %965 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %964) #6, !srcloc !57
  %966 = icmp ugt i64 %963, %965
  br i1 %966, label %969, label %967

967:                                              ; preds = %959
  %968 = getelementptr inbounds nuw i8, ptr %960, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %968, i64 1) #6, !srcloc !64
  br label %969

969:                                              ; preds = %967, %959
  %970 = sub i64 %961, %963
  %971 = add i64 %970, 125000000
  %972 = tail call i64 @llvm.umin.i64(i64 %951, i64 %971)
  %973 = icmp ugt i64 %972, %838
  %974 = lshr i64 %951, 5
  %975 = icmp ugt i64 %974, %838
  %976 = or i1 %975, %973
  br i1 %976, label %986, label %977

977:                                              ; preds = %969
  %978 = getelementptr inbounds nuw i8, ptr %960, i64 16
  %979 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %978) #6, !srcloc !57
  %980 = icmp eq i64 %979, 0
  br i1 %980, label %981, label %986

981:                                              ; preds = %977
  %982 = icmp ugt i64 %970, 199999999
  br i1 %982, label %983, label %986

983:                                              ; preds = %981
  %984 = getelementptr inbounds nuw i8, ptr %960, i64 8
  %985 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %984) #6, !srcloc !57
  br label %986

986:                                              ; preds = %983, %981, %977, %969, %957, %950
  %987 = phi i64 [ %847, %957 ], [ %963, %969 ], [ %963, %983 ], [ %963, %981 ], [ %963, %977 ], [ %847, %950 ]
  %988 = phi i1 [ %958, %957 ], [ true, %969 ], [ false, %983 ], [ false, %981 ], [ true, %977 ], [ true, %950 ]
  br i1 %988, label %993, label %989

989:                                              ; preds = %986, %945, %915
  %990 = phi i32 [ %946, %986 ], [ %946, %945 ], [ %913, %915 ]
  %991 = phi i64 [ %987, %986 ], [ %847, %945 ], [ %847, %915 ]
  %992 = phi i64 [ %947, %986 ], [ %947, %945 ], [ %848, %915 ]
  br label %845, !llvm.loop !71

993:                                              ; preds = %986, %912
  %994 = phi i32 [ %913, %912 ], [ %946, %986 ]
  %995 = icmp eq i32 %994, 3
  br i1 %995, label %1000, label %996

996:                                              ; preds = %993
  %997 = load ptr, ptr %11, align 8, !tbaa !20
  %998 = getelementptr inbounds nuw i8, ptr %997, i64 238888
  %999 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %998, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %999, i64 %835) #6, !srcloc !49
  br label %1000

1000:                                             ; preds = %996, %993
  %1001 = phi i64 [ 0, %996 ], [ %836, %993 ]
  %1002 = icmp ne i64 %1001, 0
  br i1 %1002, label %1003, label %1013

1003:                                             ; preds = %1000
  %1004 = load ptr, ptr %11, align 8, !tbaa !20
  %1005 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1004, i64 %8
  %1006 = getelementptr inbounds nuw i8, ptr %1005, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1006, i64 %831) #6, !srcloc !49
  %1007 = load ptr, ptr %11, align 8, !tbaa !20
  %1008 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1007, i64 %8
  %1009 = getelementptr inbounds nuw i8, ptr %1008, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1009, i64 %810) #6, !srcloc !49
  %1010 = add i64 %803, 134216704
  %1011 = icmp ult i64 %1010, %4
  %1012 = add i64 %802, -134216704
  br i1 %1011, label %801, label %1013, !llvm.loop !72

1013:                                             ; preds = %1000, %1003, %794
  %1014 = phi i1 [ false, %794 ], [ %1002, %1003 ], [ %1002, %1000 ]
  br i1 %1014, label %1047, label %1015

1015:                                             ; preds = %1013
  %1016 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %1017 = load ptr, ptr %1016, align 8, !tbaa !22
  %1018 = getelementptr inbounds nuw i8, ptr %1017, i64 4
  %1019 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1018) #6, !srcloc !23
  %1020 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %1021 = load ptr, ptr %1020, align 8, !tbaa !24
  %1022 = add i32 %1019, 1
  %1023 = cmpxchg ptr %1021, i32 %1019, i32 %1022 seq_cst seq_cst, align 4
  %1024 = extractvalue { i32, i1 } %1023, 1
  br i1 %1024, label %1025, label %1030

1025:                                             ; preds = %1015
  %1026 = getelementptr inbounds nuw i8, ptr %1017, i64 12
  store i32 2, ptr %1026, align 4, !tbaa !25
  %1027 = getelementptr inbounds nuw i8, ptr %1017, i64 16
  store i32 %123, ptr %1027, align 8, !tbaa !40
  %1028 = getelementptr inbounds nuw i8, ptr %1017, i64 20
  store i32 0, ptr %1028, align 4, !tbaa !41
  %1029 = getelementptr inbounds nuw i8, ptr %1017, i64 24
  store i64 0, ptr %1029, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1017, i32 %1022) #6, !srcloc !29
  br label %1032

1030:                                             ; preds = %1015
  %1031 = getelementptr inbounds nuw i8, ptr %1017, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1031, i32 1) #6, !srcloc !30
  br label %1032

1032:                                             ; preds = %1030, %1025
  %1033 = getelementptr inbounds nuw i8, ptr %1017, i64 48
  %1034 = load i32, ptr %1033, align 8, !tbaa !31
  %1035 = icmp eq i32 %1034, 0
  br i1 %1035, label %1047, label %1036

1036:                                             ; preds = %1032
  %1037 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1038 = getelementptr inbounds nuw i8, ptr %1017, i64 52
  br label %1039

1039:                                             ; preds = %1042, %1036
  %1040 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1038) #6, !srcloc !33
  %1041 = icmp eq i32 %1040, 0
  br i1 %1041, label %1042, label %1046

1042:                                             ; preds = %1039
  %1043 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1044 = sub i64 %1043, %1037
  %1045 = icmp ult i64 %1044, 5000000000
  br i1 %1045, label %1039, label %1046, !llvm.loop !34

1046:                                             ; preds = %1042, %1039
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %1047

1047:                                             ; preds = %1032, %1046, %1013
  %1048 = zext i1 %1014 to i32
  br label %1049

1049:                                             ; preds = %1047, %793
  %1050 = phi i32 [ %1048, %1047 ], [ 1, %793 ]
  %1051 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1050, i32 0, i32 31)
  %1052 = zext i32 %1051 to i64
  %1053 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %1054 = zext i32 %1053 to i64
  %1055 = shl nuw i64 %1054, 32
  %1056 = or disjoint i64 %1055, %1052
  %1057 = zext nneg i32 %12 to i64
  br label %1058

1058:                                             ; preds = %1049, %1058
  %1059 = phi i64 [ %1056, %1049 ], [ %1075, %1058 ]
  %1060 = phi i32 [ 0, %1049 ], [ %1074, %1058 ]
  %1061 = phi i64 [ 0, %1049 ], [ %1073, %1058 ]
  %1062 = and i64 %1059, 15
  %1063 = icmp ult i64 %1059, 16
  %1064 = select i1 %1063, i64 0, i64 16
  %1065 = or disjoint i64 %1064, %1062
  %1066 = icmp samesign ugt i64 %1065, %1057
  %1067 = zext i1 %1066 to i32
  %1068 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1067) #6, !srcloc !73
  %1069 = and i32 %1068, 15
  %1070 = zext nneg i32 %1069 to i64
  %1071 = zext nneg i32 %1060 to i64
  %1072 = shl i64 %1070, %1071
  %1073 = or i64 %1072, %1061
  %1074 = add i32 %1060, 4
  %1075 = lshr i64 %1059, 4
  %1076 = icmp ugt i32 %1068, 15
  br i1 %1076, label %1058, label %1077, !llvm.loop !74

1077:                                             ; preds = %1058
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1078 = icmp ne i64 %1073, 0
  br label %1746

1079:                                             ; preds = %789, %720
  br i1 %590, label %1084, label %1080

1080:                                             ; preds = %1079
  %1081 = getelementptr inbounds nuw i8, ptr %11, i64 100
  %1082 = load i32, ptr %1081, align 4, !tbaa !75
  %1083 = zext i32 %1082 to i64
  br label %1084

1084:                                             ; preds = %1079, %1080
  %1085 = phi i64 [ %1083, %1080 ], [ 1048576, %1079 ]
  %1086 = zext nneg i32 %12 to i64
  %1087 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %1088 = getelementptr inbounds nuw i8, ptr %11, i64 872
  %1089 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %1090 = getelementptr inbounds nuw i8, ptr %11, i64 8
  %1091 = getelementptr inbounds nuw i8, ptr %11, i64 100
  %1092 = shl i64 %0, 1
  %1093 = and i64 %1092, 4294967294
  %1094 = and i64 %0, 4294967295
  %1095 = shl i64 %0, 2
  %1096 = and i64 %1095, 4294967292
  %1097 = mul i64 %0, 3
  %1098 = and i64 %1097, 4294967295
  br label %1099

1099:                                             ; preds = %1708, %1084
  %1100 = phi i64 [ 0, %1084 ], [ %1711, %1708 ]
  %1101 = phi i64 [ 0, %1084 ], [ %1710, %1708 ]
  %1102 = icmp uge i64 %1101, %4
  br i1 %1102, label %1712, label %1103

1103:                                             ; preds = %1099
  %1104 = sub nuw i64 %4, %1101
  %1105 = tail call i64 @llvm.umin.i64(i64 %1104, i64 %1085)
  %1106 = getelementptr inbounds nuw i8, ptr %586, i64 %1101
  br i1 %13, label %1294, label %1107

1107:                                             ; preds = %1103
  %1108 = load i32, ptr %132, align 4, !tbaa !18
  %1109 = sub i32 %123, %1108
  %1110 = load i32, ptr %140, align 8, !tbaa !19
  %1111 = icmp ult i32 %1109, %1110
  %1112 = load ptr, ptr %11, align 8, !tbaa !20
  %1113 = getelementptr inbounds nuw i8, ptr %1112, i64 25088
  %1114 = getelementptr inbounds nuw i8, ptr %1112, i64 38168
  %1115 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1114, i64 %8
  %1116 = select i1 %1111, ptr %1113, ptr %1115
  %1117 = getelementptr inbounds nuw i8, ptr %1116, i64 768
  %1118 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1117, i64 1) #6, !srcloc !58
  %1119 = load i32, ptr %132, align 4, !tbaa !18
  %1120 = sub i32 %123, %1119
  %1121 = load i32, ptr %140, align 8, !tbaa !19
  %1122 = icmp ult i32 %1120, %1121
  %1123 = load ptr, ptr %11, align 8, !tbaa !20
  %1124 = getelementptr inbounds nuw i8, ptr %1123, i64 25088
  %1125 = getelementptr inbounds nuw i8, ptr %1123, i64 38168
  %1126 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1125, i64 %8
  %1127 = select i1 %1122, ptr %1124, ptr %1126
  %1128 = and i64 %1118, 31
  %1129 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1127, i64 %1128
  %1130 = lshr i64 %1118, 5
  br label %1131

1131:                                             ; preds = %1177, %1107
  %1132 = phi i64 [ 0, %1107 ], [ %1178, %1177 ]
  %1133 = phi i64 [ 0, %1107 ], [ %1179, %1177 ]
  %1134 = phi i32 [ 24, %1107 ], [ %1138, %1177 ]
  %1135 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1129) #6, !srcloc !60
  %1136 = icmp eq i64 %1135, %1130
  br i1 %1136, label %1180, label %1137

1137:                                             ; preds = %1131
  %1138 = add i32 %1134, 1
  %1139 = and i32 %1138, 31
  %1140 = icmp eq i32 %1139, 0
  br i1 %1140, label %1141, label %1177

1141:                                             ; preds = %1137
  %1142 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1143 = icmp eq i64 %1133, 0
  %1144 = select i1 %1143, i64 %1142, i64 %1133
  %1145 = and i32 %1138, 992
  %1146 = icmp eq i32 %1145, 0
  br i1 %1146, label %1147, label %1177

1147:                                             ; preds = %1141
  %1148 = load ptr, ptr %1087, align 8, !tbaa !69
  %1149 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1148) #6, !srcloc !33
  %1150 = icmp eq i32 %1149, 0
  br i1 %1150, label %1151, label %1174

1151:                                             ; preds = %1147
  %1152 = sub i64 %1142, %1144
  %1153 = icmp ult i64 %1152, 50000000
  br i1 %1153, label %1174, label %1154

1154:                                             ; preds = %1151
  %1155 = load ptr, ptr %1088, align 8, !tbaa !70
  %1156 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1155) #6, !srcloc !57
  %1157 = icmp eq i64 %1132, 0
  %1158 = select i1 %1157, i64 %1156, i64 %1132
  %1159 = getelementptr inbounds nuw i8, ptr %1155, i64 24
  %1160 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1159) #6, !srcloc !57
  %1161 = icmp ugt i64 %1158, %1160
  br i1 %1161, label %1164, label %1162

1162:                                             ; preds = %1154
  %1163 = getelementptr inbounds nuw i8, ptr %1155, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1163, i64 1) #6, !srcloc !64
  br label %1164

1164:                                             ; preds = %1162, %1154
  %1165 = getelementptr inbounds nuw i8, ptr %1155, i64 16
  %1166 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1165) #6, !srcloc !57
  %1167 = icmp eq i64 %1166, 0
  br i1 %1167, label %1168, label %1174

1168:                                             ; preds = %1164
  %1169 = sub i64 %1156, %1158
  %1170 = icmp ugt i64 %1169, 199999999
  br i1 %1170, label %1171, label %1174

1171:                                             ; preds = %1168
  %1172 = getelementptr inbounds nuw i8, ptr %1155, i64 8
  %1173 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1172) #6, !srcloc !57
  br label %1174

1174:                                             ; preds = %1171, %1168, %1164, %1151, %1147
  %1175 = phi i64 [ %1132, %1147 ], [ %1158, %1171 ], [ %1158, %1168 ], [ %1158, %1164 ], [ %1132, %1151 ]
  %1176 = phi i1 [ true, %1147 ], [ false, %1171 ], [ false, %1168 ], [ true, %1164 ], [ false, %1151 ]
  br i1 %1176, label %1294, label %1177

1177:                                             ; preds = %1174, %1141, %1137
  %1178 = phi i64 [ %1175, %1174 ], [ %1132, %1141 ], [ %1132, %1137 ]
  %1179 = phi i64 [ %1144, %1174 ], [ %1144, %1141 ], [ %1133, %1137 ]
  br label %1131, !llvm.loop !76

1180:                                             ; preds = %1131
  %1181 = getelementptr inbounds nuw i8, ptr %1129, i64 16
  %1182 = load i64, ptr %1181, align 8, !tbaa !77
  %1183 = getelementptr inbounds nuw i8, ptr %1129, i64 8
  %1184 = load i64, ptr %1183, align 8, !tbaa !79
  %1185 = load ptr, ptr %11, align 8, !tbaa !20
  %1186 = getelementptr inbounds nuw i8, ptr %1185, i64 238888
  %1187 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1186, i64 %8
  %1188 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1187) #6, !srcloc !57
  %1189 = icmp eq i64 %1188, 0
  br i1 %1189, label %1190, label %1288

1190:                                             ; preds = %1180
  %1191 = icmp eq i64 %1184, 0
  br i1 %1191, label %1294, label %1192

1192:                                             ; preds = %1190
  %1193 = load ptr, ptr %11, align 8, !tbaa !20
  %1194 = getelementptr inbounds nuw i8, ptr %1193, i64 238888
  %1195 = and i64 %1182, 4294967295
  %1196 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1194, i64 %1195
  %1197 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1196) #6, !srcloc !57
  %1198 = icmp eq i64 %1197, 0
  br i1 %1198, label %1199, label %1283

1199:                                             ; preds = %1192
  %1200 = load i64, ptr %1089, align 8, !tbaa !59
  br label %1201

1201:                                             ; preds = %1280, %1199
  %1202 = phi i64 [ 0, %1199 ], [ %1281, %1280 ]
  %1203 = phi i64 [ 0, %1199 ], [ %1282, %1280 ]
  %1204 = phi i32 [ 24, %1199 ], [ %1217, %1280 ]
  %1205 = load ptr, ptr %11, align 8, !tbaa !20
  %1206 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1205, i64 %1195
  %1207 = getelementptr inbounds nuw i8, ptr %1206, i64 56
  %1208 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1207) #6, !srcloc !60
  %1209 = icmp ult i64 %1208, %1184
  br i1 %1209, label %1210, label %1294

1210:                                             ; preds = %1201
  %1211 = getelementptr inbounds nuw i8, ptr %1206, i64 8
  %1212 = load ptr, ptr %1211, align 8, !tbaa !61
  %1213 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1212) #6, !srcloc !60
  %1214 = icmp ult i64 %1213, %1184
  br i1 %1214, label %1216, label %1215

1215:                                             ; preds = %1210
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1207, i64 %1213) #6, !srcloc !64
  br label %1294

1216:                                             ; preds = %1210
  %1217 = add i32 %1204, 1
  %1218 = and i32 %1217, 31
  %1219 = icmp eq i32 %1218, 0
  br i1 %1219, label %1220, label %1280

1220:                                             ; preds = %1216
  %1221 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1222 = icmp eq i64 %1203, 0
  br i1 %1222, label %1237, label %1223

1223:                                             ; preds = %1220
  %1224 = load ptr, ptr %11, align 8, !tbaa !20
  %1225 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1224, i64 %1195
  %1226 = getelementptr inbounds nuw i8, ptr %1225, i64 27944
  %1227 = getelementptr inbounds nuw i8, ptr %1225, i64 27952
  %1228 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1227) #6, !srcloc !57
  %1229 = add i64 %1228, 2000
  %1230 = icmp ugt i64 %1221, %1229
  br i1 %1230, label %1231, label %1237

1231:                                             ; preds = %1223
  %1232 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1227, i64 %1228, i64 %1221) #6, !srcloc !68
  %1233 = icmp eq i64 %1232, %1228
  br i1 %1233, label %1234, label %1237

1234:                                             ; preds = %1231
  %1235 = tail call i64 @llvm.umax.i64(i64 %1203, i64 %1228)
  %1236 = sub i64 %1221, %1235
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1226, i64 %1236) #6, !srcloc !49
  br label %1237

1237:                                             ; preds = %1234, %1231, %1223, %1220
  %1238 = phi i64 [ %1221, %1220 ], [ %1203, %1223 ], [ %1203, %1231 ], [ %1203, %1234 ]
  %1239 = and i32 %1217, 992
  %1240 = icmp eq i32 %1239, 0
  br i1 %1240, label %1241, label %1280

1241:                                             ; preds = %1237
  %1242 = sub i64 %1221, %1238
  %1243 = load ptr, ptr %1087, align 8, !tbaa !69
  %1244 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1243) #6, !srcloc !33
  %1245 = icmp eq i32 %1244, 0
  br i1 %1245, label %1246, label %1277

1246:                                             ; preds = %1241
  %1247 = icmp ult i64 %1242, 50000000
  br i1 %1247, label %1248, label %1250

1248:                                             ; preds = %1246
  %1249 = icmp ugt i64 %1242, %1200
  br label %1277

1250:                                             ; preds = %1246
  %1251 = load ptr, ptr %1088, align 8, !tbaa !70
  %1252 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1251) #6, !srcloc !57
  %1253 = icmp eq i64 %1202, 0
  %1254 = select i1 %1253, i64 %1252, i64 %1202
  %1255 = getelementptr inbounds nuw i8, ptr %1251, i64 24
  %1256 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1255) #6, !srcloc !57
  %1257 = icmp ugt i64 %1254, %1256
  br i1 %1257, label %1260, label %1258

1258:                                             ; preds = %1250
  %1259 = getelementptr inbounds nuw i8, ptr %1251, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1259, i64 1) #6, !srcloc !64
  br label %1260

1260:                                             ; preds = %1258, %1250
  %1261 = sub i64 %1252, %1254
  %1262 = add i64 %1261, 125000000
  %1263 = tail call i64 @llvm.umin.i64(i64 %1242, i64 %1262)
  %1264 = icmp ugt i64 %1263, %1200
  %1265 = lshr i64 %1242, 5
  %1266 = icmp ugt i64 %1265, %1200
  %1267 = or i1 %1266, %1264
  br i1 %1267, label %1277, label %1268

1268:                                             ; preds = %1260
  %1269 = getelementptr inbounds nuw i8, ptr %1251, i64 16
  %1270 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1269) #6, !srcloc !57
  %1271 = icmp eq i64 %1270, 0
  br i1 %1271, label %1272, label %1277

1272:                                             ; preds = %1268
  %1273 = icmp ugt i64 %1261, 199999999
  br i1 %1273, label %1274, label %1277

1274:                                             ; preds = %1272
  %1275 = getelementptr inbounds nuw i8, ptr %1251, i64 8
  %1276 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1275) #6, !srcloc !57
  br label %1277

1277:                                             ; preds = %1274, %1272, %1268, %1260, %1248, %1241
  %1278 = phi i64 [ %1202, %1248 ], [ %1254, %1260 ], [ %1254, %1274 ], [ %1254, %1272 ], [ %1254, %1268 ], [ %1202, %1241 ]
  %1279 = phi i1 [ %1249, %1248 ], [ true, %1260 ], [ false, %1274 ], [ false, %1272 ], [ true, %1268 ], [ true, %1241 ]
  br i1 %1279, label %1283, label %1280

1280:                                             ; preds = %1277, %1237, %1216
  %1281 = phi i64 [ %1278, %1277 ], [ %1202, %1237 ], [ %1202, %1216 ]
  %1282 = phi i64 [ %1238, %1277 ], [ %1238, %1237 ], [ %1203, %1216 ]
  br label %1201, !llvm.loop !80

1283:                                             ; preds = %1277, %1192
  %1284 = load ptr, ptr %11, align 8, !tbaa !20
  %1285 = getelementptr inbounds nuw i8, ptr %1284, i64 238888
  %1286 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1285, i64 %1195
  %1287 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1286, i64 1) #6, !srcloc !81
  br label %1288

1288:                                             ; preds = %1283, %1180
  %1289 = load ptr, ptr %11, align 8, !tbaa !20
  %1290 = getelementptr inbounds nuw i8, ptr %1289, i64 238888
  %1291 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1290, i64 %8
  %1292 = tail call i64 asm sideeffect "atom.relaxed.sys.global.or.b64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1291, i64 1) #6, !srcloc !81
  %1293 = add nuw nsw i64 %1130, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1129, i64 %1293) #6, !srcloc !67
  br label %1294

1294:                                             ; preds = %1174, %1201, %1288, %1215, %1190, %1103
  %1295 = phi i64 [ 0, %1103 ], [ %1118, %1215 ], [ -1, %1288 ], [ %1118, %1190 ], [ %1118, %1201 ], [ -1, %1174 ]
  %1296 = trunc i64 %1295 to i32
  %1297 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1296, i32 0, i32 31)
  %1298 = zext i32 %1297 to i64
  %1299 = lshr i64 %1295, 32
  %1300 = trunc nuw i64 %1299 to i32
  %1301 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1300, i32 0, i32 31)
  %1302 = zext i32 %1301 to i64
  %1303 = shl nuw i64 %1302, 32
  %1304 = or disjoint i64 %1303, %1298
  br label %1305

1305:                                             ; preds = %1305, %1294
  %1306 = phi i64 [ %1304, %1294 ], [ %1322, %1305 ]
  %1307 = phi i32 [ 0, %1294 ], [ %1321, %1305 ]
  %1308 = phi i64 [ 0, %1294 ], [ %1320, %1305 ]
  %1309 = and i64 %1306, 15
  %1310 = icmp ult i64 %1306, 16
  %1311 = select i1 %1310, i64 0, i64 16
  %1312 = or disjoint i64 %1311, %1309
  %1313 = icmp samesign ugt i64 %1312, %1086
  %1314 = zext i1 %1313 to i32
  %1315 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1314) #6, !srcloc !73
  %1316 = and i32 %1315, 15
  %1317 = zext nneg i32 %1316 to i64
  %1318 = zext nneg i32 %1307 to i64
  %1319 = shl i64 %1317, %1318
  %1320 = or i64 %1319, %1308
  %1321 = add i32 %1307, 4
  %1322 = lshr i64 %1306, 4
  %1323 = icmp ugt i32 %1315, 15
  br i1 %1323, label %1305, label %1324, !llvm.loop !74

1324:                                             ; preds = %1305
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1325 = icmp eq i64 %1320, -1
  br i1 %1325, label %1712, label %1326

1326:                                             ; preds = %1324
  %1327 = load i32, ptr %132, align 4, !tbaa !18
  %1328 = sub i32 %123, %1327
  %1329 = load i32, ptr %140, align 8, !tbaa !19
  %1330 = icmp ult i32 %1328, %1329
  br i1 %1330, label %1331, label %1333

1331:                                             ; preds = %1326
  %1332 = load ptr, ptr %1090, align 8, !tbaa !82
  br label %1340

1333:                                             ; preds = %1326
  %1334 = load ptr, ptr %11, align 8, !tbaa !20
  %1335 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1334, i64 %8
  %1336 = load ptr, ptr %1335, align 8, !tbaa !83
  %1337 = getelementptr inbounds nuw i8, ptr %1335, i64 32
  %1338 = load i64, ptr %1337, align 8, !tbaa !84
  %1339 = getelementptr inbounds nuw i8, ptr %1336, i64 %1338
  br label %1340

1340:                                             ; preds = %1333, %1331
  %1341 = phi ptr [ %1332, %1331 ], [ %1339, %1333 ]
  %1342 = and i64 %1320, 31
  br i1 %1330, label %1346, label %1343

1343:                                             ; preds = %1340
  %1344 = load i32, ptr %1091, align 4, !tbaa !75
  %1345 = zext i32 %1344 to i64
  br label %1346

1346:                                             ; preds = %1343, %1340
  %1347 = phi i64 [ %1345, %1343 ], [ 1048576, %1340 ]
  %1348 = mul nuw nsw i64 %1347, %1342
  %1349 = getelementptr inbounds nuw i8, ptr %1341, i64 %1348
  %1350 = getelementptr inbounds nuw i8, ptr %119, i64 %1101
  %1351 = ptrtoint ptr %1349 to i64
  %1352 = ptrtoint ptr %1350 to i64
  %1353 = xor i64 %1351, %1352
  %1354 = and i64 %1353, 15
  %1355 = icmp eq i64 %1354, 0
  %1356 = and i64 %1353, 3
  %1357 = icmp eq i64 %1356, 0
  %1358 = select i1 %1357, i64 4, i64 1
  %1359 = select i1 %1355, i64 16, i64 %1358
  %1360 = icmp eq i64 %1359, 1
  %1361 = sub i64 0, %1351
  %1362 = add nsw i64 %1359, -1
  %1363 = and i64 %1362, %1361
  %1364 = tail call i64 @llvm.umin.i64(i64 %1105, i64 %1363)
  %1365 = select i1 %1360, i64 %1105, i64 %1364
  %1366 = sub nsw i64 %1105, %1365
  %1367 = sub nsw i64 0, %1359
  %1368 = and i64 %1366, %1367
  %1369 = getelementptr inbounds nuw i8, ptr %1349, i64 %1365
  %1370 = getelementptr inbounds nuw i8, ptr %1350, i64 %1365
  br i1 %1355, label %1371, label %1411

1371:                                             ; preds = %1346
  %1372 = lshr i64 %1368, 4
  %1373 = icmp samesign ugt i64 %1372, %1086
  br i1 %1373, label %1374, label %1430

1374:                                             ; preds = %1371, %1408
  %1375 = phi i64 [ %1409, %1408 ], [ %1086, %1371 ]
  %1376 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1375
  %1377 = load <4 x i32>, ptr %1376, align 16, !tbaa !45
  %1378 = add nuw nsw i64 %1375, %1094
  %1379 = icmp samesign ult i64 %1378, %1372
  br i1 %1379, label %1380, label %1383

1380:                                             ; preds = %1374
  %1381 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1378
  %1382 = load <4 x i32>, ptr %1381, align 16, !tbaa !45
  br label %1383

1383:                                             ; preds = %1380, %1374
  %1384 = phi <4 x i32> [ %1382, %1380 ], [ zeroinitializer, %1374 ]
  %1385 = add nuw nsw i64 %1375, %1093
  %1386 = icmp samesign ult i64 %1385, %1372
  br i1 %1386, label %1387, label %1390

1387:                                             ; preds = %1383
  %1388 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1385
  %1389 = load <4 x i32>, ptr %1388, align 16, !tbaa !45
  br label %1390

1390:                                             ; preds = %1387, %1383
  %1391 = phi <4 x i32> [ %1389, %1387 ], [ zeroinitializer, %1383 ]
  %1392 = add nuw nsw i64 %1375, %1098
  %1393 = icmp samesign ult i64 %1392, %1372
  br i1 %1393, label %1394, label %1397

1394:                                             ; preds = %1390
  %1395 = getelementptr inbounds nuw <4 x i32>, ptr %1370, i64 %1392
  %1396 = load <4 x i32>, ptr %1395, align 16, !tbaa !45
  br label %1397

1397:                                             ; preds = %1394, %1390
  %1398 = phi <4 x i32> [ %1396, %1394 ], [ zeroinitializer, %1390 ]
  %1399 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1375
  store <4 x i32> %1377, ptr %1399, align 16, !tbaa !45
  br i1 %1379, label %1400, label %1402

1400:                                             ; preds = %1397
  %1401 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1378
  store <4 x i32> %1384, ptr %1401, align 16, !tbaa !45
  br label %1402

1402:                                             ; preds = %1400, %1397
  br i1 %1386, label %1403, label %1405

1403:                                             ; preds = %1402
  %1404 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1385
  store <4 x i32> %1391, ptr %1404, align 16, !tbaa !45
  br label %1405

1405:                                             ; preds = %1403, %1402
  br i1 %1393, label %1406, label %1408

1406:                                             ; preds = %1405
  %1407 = getelementptr inbounds nuw <4 x i32>, ptr %1369, i64 %1392
  store <4 x i32> %1398, ptr %1407, align 16, !tbaa !45
  br label %1408

1408:                                             ; preds = %1406, %1405
  %1409 = add nuw nsw i64 %1375, %1096
  %1410 = icmp samesign ult i64 %1409, %1372
  br i1 %1410, label %1374, label %1430, !llvm.loop !46

1411:                                             ; preds = %1346
  %1412 = lshr i64 %1368, 2
  %1413 = icmp samesign ugt i64 %1412, %1086
  br i1 %1413, label %1414, label %1430

1414:                                             ; preds = %1411, %1424
  %1415 = phi i64 [ %1428, %1424 ], [ %1086, %1411 ]
  %1416 = getelementptr inbounds nuw i32, ptr %1370, i64 %1415
  %1417 = load i32, ptr %1416, align 4, !tbaa !3
  %1418 = add nuw nsw i64 %1415, %1094
  %1419 = icmp samesign ult i64 %1418, %1412
  br i1 %1419, label %1420, label %1424

1420:                                             ; preds = %1414
  %1421 = getelementptr inbounds nuw i32, ptr %1370, i64 %1418
  %1422 = getelementptr inbounds nuw i32, ptr %1369, i64 %1415
  %1423 = load i32, ptr %1421, align 4, !tbaa !3
  store i32 %1417, ptr %1422, align 4, !tbaa !3
  br label %1424

1424:                                             ; preds = %1420, %1414
  %1425 = phi i64 [ %1418, %1420 ], [ %1415, %1414 ]
  %1426 = phi i32 [ %1423, %1420 ], [ %1417, %1414 ]
  %1427 = getelementptr inbounds nuw i32, ptr %1369, i64 %1425
  store i32 %1426, ptr %1427, align 4, !tbaa !3
  %1428 = add nuw nsw i64 %1415, %1093
  %1429 = icmp samesign ult i64 %1428, %1412
  br i1 %1429, label %1414, label %1430, !llvm.loop !47

1430:                                             ; preds = %1424, %1408, %1411, %1371
  %1431 = sub nsw i64 %1105, %1368
  %1432 = icmp ugt i64 %1431, %1086
  br i1 %1432, label %1433, label %1443

1433:                                             ; preds = %1430, %1433
  %1434 = phi i64 [ %1441, %1433 ], [ %1086, %1430 ]
  %1435 = icmp ult i64 %1434, %1365
  %1436 = select i1 %1435, i64 0, i64 %1368
  %1437 = add i64 %1436, %1434
  %1438 = getelementptr inbounds nuw i8, ptr %1350, i64 %1437
  %1439 = load i8, ptr %1438, align 1, !tbaa !45
  %1440 = getelementptr inbounds nuw i8, ptr %1349, i64 %1437
  store i8 %1439, ptr %1440, align 1, !tbaa !45
  %1441 = add i64 %1434, %1094
  %1442 = icmp ult i64 %1441, %1431
  br i1 %1442, label %1433, label %1443, !llvm.loop !48

1443:                                             ; preds = %1433, %1430
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %1678, label %1444

1444:                                             ; preds = %1443
  %1445 = icmp eq i64 %1105, 0
  br i1 %1445, label %1662, label %1446

1446:                                             ; preds = %1444
  %1447 = ptrtoint ptr %1106 to i64
  %1448 = add i64 %1100, %4
  %1449 = tail call i64 @llvm.umin.i64(i64 %1085, i64 %1448)
  br label %1450

1450:                                             ; preds = %1652, %1446
  %1451 = phi i64 [ %1449, %1446 ], [ %1661, %1652 ]
  %1452 = phi i64 [ 0, %1446 ], [ %1659, %1652 ]
  %1453 = tail call i64 @llvm.umin.i64(i64 %1451, i64 134216704)
  %1454 = trunc nuw nsw i64 %1453 to i32
  %1455 = add nuw nsw i32 %1454, 4194271
  %1456 = udiv i32 %1455, 4194272
  %1457 = tail call i32 @llvm.umax.i32(i32 %1456, i32 1)
  %1458 = sub nuw nsw i64 %1105, %1452
  %1459 = tail call i64 @llvm.umin.i64(i64 %1458, i64 134216704)
  %1460 = trunc nuw nsw i64 %1459 to i32
  %1461 = add nuw nsw i32 %1460, 4194271
  %1462 = udiv i32 %1461, 4194272
  %1463 = load ptr, ptr %11, align 8, !tbaa !20
  %1464 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1463, i64 %8
  %1465 = load ptr, ptr %1464, align 8, !tbaa !39
  %1466 = getelementptr inbounds nuw i8, ptr %1464, i64 24
  %1467 = load ptr, ptr %1466, align 8, !tbaa !55
  %1468 = getelementptr inbounds nuw i8, ptr %1464, i64 32
  %1469 = load i64, ptr %1468, align 8, !tbaa !21
  %1470 = getelementptr inbounds nuw i8, ptr %1464, i64 40
  %1471 = getelementptr inbounds nuw i8, ptr %1464, i64 56
  %1472 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1471) #6, !srcloc !57
  %1473 = getelementptr inbounds nuw i8, ptr %1464, i64 48
  %1474 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1473) #6, !srcloc !57
  %1475 = load ptr, ptr %11, align 8, !tbaa !20
  %1476 = getelementptr inbounds nuw i8, ptr %1475, i64 238888
  %1477 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1476, i64 %8
  %1478 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1477) #6, !srcloc !57
  %1479 = icmp eq i64 %1478, 0
  %1480 = zext nneg i32 %1462 to i64
  %1481 = shl nuw nsw i64 %1480, 5
  %1482 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1470, i64 %1481) #6, !srcloc !58
  %1483 = shl nuw nsw i32 %1462, 5
  %1484 = zext nneg i32 %1483 to i64
  %1485 = add i64 %1482, %1484
  %1486 = select i1 %1479, i32 0, i32 4
  %1487 = load i64, ptr %1089, align 8, !tbaa !59
  %1488 = sub i64 %1485, %1472
  %1489 = icmp ult i64 %1488, %1469
  %1490 = sub i64 %1485, %1469
  %1491 = add i64 %1490, 32
  %1492 = add i64 %1469, -1
  %1493 = icmp eq i64 %1474, %1482
  br label %1494

1494:                                             ; preds = %1638, %1450
  %1495 = phi i32 [ %1486, %1450 ], [ %1639, %1638 ]
  %1496 = phi i64 [ 0, %1450 ], [ %1640, %1638 ]
  %1497 = phi i64 [ 0, %1450 ], [ %1641, %1638 ]
  %1498 = phi i32 [ 24, %1450 ], [ %1565, %1638 ]
  %1499 = icmp slt i32 %1495, 2
  br i1 %1499, label %1500, label %1553

1500:                                             ; preds = %1494
  br i1 %1489, label %1501, label %1502

1501:                                             ; preds = %1513, %1502, %1500
  br label %1520

1502:                                             ; preds = %1500
  %1503 = load ptr, ptr %11, align 8, !tbaa !20
  %1504 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1503, i64 %8
  %1505 = getelementptr inbounds nuw i8, ptr %1504, i64 56
  %1506 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1505) #6, !srcloc !60
  %1507 = icmp ult i64 %1506, %1491
  br i1 %1507, label %1508, label %1501

1508:                                             ; preds = %1502
  %1509 = getelementptr inbounds nuw i8, ptr %1504, i64 8
  %1510 = load ptr, ptr %1509, align 8, !tbaa !61
  %1511 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1510) #6, !srcloc !60
  %1512 = icmp ult i64 %1511, %1491
  br i1 %1512, label %1514, label %1513

1513:                                             ; preds = %1508
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1505, i64 %1511) #6, !srcloc !64
  br label %1501

1514:                                             ; preds = %1508
  %1515 = icmp eq i32 %1495, 0
  br i1 %1515, label %1516, label %1553

1516:                                             ; preds = %1514
  %1517 = load ptr, ptr %11, align 8, !tbaa !20
  %1518 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1517, i64 %8
  %1519 = getelementptr inbounds nuw i8, ptr %1518, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1519, i64 1) #6, !srcloc !49
  br label %1553

1520:                                             ; preds = %1501, %1520
  %1521 = phi i32 [ %1551, %1520 ], [ 0, %1501 ]
  %1522 = shl i32 %1521, 5
  %1523 = zext i32 %1522 to i64
  %1524 = add i64 %1482, %1523
  %1525 = and i64 %1524, %1492
  %1526 = zext nneg i32 %1521 to i64
  %1527 = mul nuw nsw i64 %1526, 4194272
  %1528 = add nuw nsw i64 %1527, %1452
  %1529 = sub nsw i64 %1105, %1528
  %1530 = tail call i64 @llvm.umin.i64(i64 %1529, i64 4194272)
  %1531 = trunc nuw nsw i64 %1530 to i32
  %1532 = add i64 %1528, %1447
  %1533 = add i64 %1528, %1351
  %1534 = add nsw i32 %1531, -1
  %1535 = insertelement <4 x i32> <i32 1, i32 poison, i32 0, i32 poison>, i32 %1534, i64 1
  %1536 = trunc i64 %1533 to i32
  %1537 = insertelement <4 x i32> %1535, i32 %1536, i64 3
  %1538 = lshr i64 %1533, 32
  %1539 = trunc nuw i64 %1538 to i32
  %1540 = trunc i64 %1532 to i32
  %1541 = lshr i64 %1532, 32
  %1542 = trunc nuw i64 %1541 to i32
  %1543 = insertelement <4 x i32> <i32 poison, i32 poison, i32 poison, i32 0>, i32 %1539, i64 0
  %1544 = insertelement <4 x i32> %1543, i32 %1540, i64 1
  %1545 = insertelement <4 x i32> %1544, i32 %1542, i64 2
  %1546 = icmp samesign ult i32 %1521, %1462
  %1547 = select i1 %1546, <4 x i32> %1537, <4 x i32> zeroinitializer
  %1548 = select i1 %1546, <4 x i32> %1545, <4 x i32> zeroinitializer
  %1549 = getelementptr inbounds nuw i8, ptr %1465, i64 %1525
  store <4 x i32> %1547, ptr %1549, align 16, !tbaa !45
  %1550 = getelementptr inbounds nuw i8, ptr %1549, i64 16
  store <4 x i32> %1548, ptr %1550, align 16, !tbaa !45
  %1551 = add nuw nsw i32 %1521, 1
  %1552 = icmp eq i32 %1551, %1457
  br i1 %1552, label %1553, label %1520, !llvm.loop !65

1553:                                             ; preds = %1520, %1516, %1514, %1494
  %1554 = phi i32 [ %1495, %1494 ], [ 1, %1514 ], [ 1, %1516 ], [ 2, %1520 ]
  %1555 = icmp eq i32 %1554, 2
  br i1 %1555, label %1556, label %1561

1556:                                             ; preds = %1553
  br i1 %1493, label %1560, label %1557

1557:                                             ; preds = %1556
  %1558 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1473) #6, !srcloc !57
  %1559 = icmp eq i64 %1558, %1482
  br i1 %1559, label %1560, label %1561

1560:                                             ; preds = %1557, %1556
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %1467, i64 %1485) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1473, i64 %1485) #6, !srcloc !67
  br label %1561

1561:                                             ; preds = %1560, %1557, %1553
  %1562 = phi i32 [ 3, %1560 ], [ %1554, %1553 ], [ 2, %1557 ]
  %1563 = icmp samesign ugt i32 %1562, 2
  br i1 %1563, label %1642, label %1564

1564:                                             ; preds = %1561
  %1565 = add i32 %1498, 1
  %1566 = and i32 %1565, 31
  %1567 = icmp eq i32 %1566, 0
  br i1 %1567, label %1568, label %1638

1568:                                             ; preds = %1564
  %1569 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1570 = icmp eq i64 %1497, 0
  br i1 %1570, label %1594, label %1571

1571:                                             ; preds = %1568
  %1572 = icmp eq i32 %1562, 1
  br i1 %1572, label %1573, label %1587

1573:                                             ; preds = %1571
  %1574 = load ptr, ptr %11, align 8, !tbaa !20
  %1575 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1574, i64 %8
  %1576 = getelementptr inbounds nuw i8, ptr %1575, i64 27944
  %1577 = getelementptr inbounds nuw i8, ptr %1575, i64 27952
  %1578 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1577) #6, !srcloc !57
  %1579 = add i64 %1578, 2000
  %1580 = icmp ugt i64 %1569, %1579
  br i1 %1580, label %1581, label %1587

1581:                                             ; preds = %1573
  %1582 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1577, i64 %1578, i64 %1569) #6, !srcloc !68
  %1583 = icmp eq i64 %1582, %1578
  br i1 %1583, label %1584, label %1587

1584:                                             ; preds = %1581
  %1585 = tail call i64 @llvm.umax.i64(i64 %1497, i64 %1578)
  %1586 = sub i64 %1569, %1585
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1576, i64 %1586) #6, !srcloc !49
  br label %1587

1587:                                             ; preds = %1584, %1581, %1573, %1571
  %1588 = load ptr, ptr %11, align 8, !tbaa !20
  %1589 = getelementptr inbounds nuw i8, ptr %1588, i64 238888
  %1590 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1589, i64 %8
  %1591 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1590) #6, !srcloc !57
  %1592 = icmp eq i64 %1591, 0
  %1593 = select i1 %1592, i32 %1562, i32 4
  br label %1594

1594:                                             ; preds = %1587, %1568
  %1595 = phi i32 [ %1562, %1568 ], [ %1593, %1587 ]
  %1596 = phi i64 [ %1569, %1568 ], [ %1497, %1587 ]
  %1597 = and i32 %1565, 992
  %1598 = icmp eq i32 %1597, 0
  br i1 %1598, label %1599, label %1638

1599:                                             ; preds = %1594
  %1600 = sub i64 %1569, %1596
  %1601 = load ptr, ptr %1087, align 8, !tbaa !69
  %1602 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1601) #6, !srcloc !33
  %1603 = icmp eq i32 %1602, 0
  br i1 %1603, label %1604, label %1635

1604:                                             ; preds = %1599
  %1605 = icmp ult i64 %1600, 50000000
  br i1 %1605, label %1606, label %1608

1606:                                             ; preds = %1604
  %1607 = icmp ugt i64 %1600, %1487
  br label %1635

1608:                                             ; preds = %1604
  %1609 = load ptr, ptr %1088, align 8, !tbaa !70
  %1610 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1609) #6, !srcloc !57
  %1611 = icmp eq i64 %1496, 0
  %1612 = select i1 %1611, i64 %1610, i64 %1496
  %1613 = getelementptr inbounds nuw i8, ptr %1609, i64 24
  %1614 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1613) #6, !srcloc !57
  %1615 = icmp ugt i64 %1612, %1614
  br i1 %1615, label %1618, label %1616

1616:                                             ; preds = %1608
  %1617 = getelementptr inbounds nuw i8, ptr %1609, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1617, i64 1) #6, !srcloc !64
  br label %1618

1618:                                             ; preds = %1616, %1608
  %1619 = sub i64 %1610, %1612
  %1620 = add i64 %1619, 125000000
  %1621 = tail call i64 @llvm.umin.i64(i64 %1600, i64 %1620)
  %1622 = icmp ugt i64 %1621, %1487
  %1623 = lshr i64 %1600, 5
  %1624 = icmp ugt i64 %1623, %1487
  %1625 = or i1 %1624, %1622
  br i1 %1625, label %1635, label %1626

1626:                                             ; preds = %1618
  %1627 = getelementptr inbounds nuw i8, ptr %1609, i64 16
  %1628 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1627) #6, !srcloc !57
  %1629 = icmp eq i64 %1628, 0
  br i1 %1629, label %1630, label %1635

1630:                                             ; preds = %1626
  %1631 = icmp ugt i64 %1619, 199999999
  br i1 %1631, label %1632, label %1635

1632:                                             ; preds = %1630
  %1633 = getelementptr inbounds nuw i8, ptr %1609, i64 8
  %1634 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1633) #6, !srcloc !57
  br label %1635

1635:                                             ; preds = %1632, %1630, %1626, %1618, %1606, %1599
  %1636 = phi i64 [ %1496, %1606 ], [ %1612, %1618 ], [ %1612, %1632 ], [ %1612, %1630 ], [ %1612, %1626 ], [ %1496, %1599 ]
  %1637 = phi i1 [ %1607, %1606 ], [ true, %1618 ], [ false, %1632 ], [ false, %1630 ], [ true, %1626 ], [ true, %1599 ]
  br i1 %1637, label %1642, label %1638

1638:                                             ; preds = %1635, %1594, %1564
  %1639 = phi i32 [ %1595, %1635 ], [ %1595, %1594 ], [ %1562, %1564 ]
  %1640 = phi i64 [ %1636, %1635 ], [ %1496, %1594 ], [ %1496, %1564 ]
  %1641 = phi i64 [ %1596, %1635 ], [ %1596, %1594 ], [ %1497, %1564 ]
  br label %1494, !llvm.loop !71

1642:                                             ; preds = %1635, %1561
  %1643 = phi i32 [ %1562, %1561 ], [ %1595, %1635 ]
  %1644 = icmp eq i32 %1643, 3
  br i1 %1644, label %1649, label %1645

1645:                                             ; preds = %1642
  %1646 = load ptr, ptr %11, align 8, !tbaa !20
  %1647 = getelementptr inbounds nuw i8, ptr %1646, i64 238888
  %1648 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1647, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1648, i64 %1484) #6, !srcloc !49
  br label %1649

1649:                                             ; preds = %1645, %1642
  %1650 = phi i64 [ 0, %1645 ], [ %1485, %1642 ]
  %1651 = icmp eq i64 %1650, 0
  br i1 %1651, label %1662, label %1652

1652:                                             ; preds = %1649
  %1653 = load ptr, ptr %11, align 8, !tbaa !20
  %1654 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1653, i64 %8
  %1655 = getelementptr inbounds nuw i8, ptr %1654, i64 16400
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1655, i64 %1480) #6, !srcloc !49
  %1656 = load ptr, ptr %11, align 8, !tbaa !20
  %1657 = getelementptr inbounds nuw %"struct.moeshmem::Traffic", ptr %1656, i64 %8
  %1658 = getelementptr inbounds nuw i8, ptr %1657, i64 16408
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1658, i64 %1459) #6, !srcloc !49
  %1659 = add nuw nsw i64 %1452, 134216704
  %1660 = icmp samesign ult i64 %1659, %1105
  %1661 = add nsw i64 %1451, -134216704
  br i1 %1660, label %1450, label %1662, !llvm.loop !72

1662:                                             ; preds = %1652, %1649, %1444
  %1663 = phi i64 [ 0, %1444 ], [ %1650, %1649 ], [ %1650, %1652 ]
  %1664 = load i32, ptr %132, align 4, !tbaa !18
  %1665 = sub i32 %123, %1664
  %1666 = load i32, ptr %140, align 8, !tbaa !19
  %1667 = icmp ult i32 %1665, %1666
  %1668 = load ptr, ptr %11, align 8, !tbaa !20
  %1669 = getelementptr inbounds nuw i8, ptr %1668, i64 25088
  %1670 = getelementptr inbounds nuw i8, ptr %1668, i64 38168
  %1671 = getelementptr inbounds nuw %"struct.moeshmem::StagingTurns", ptr %1670, i64 %8
  %1672 = select i1 %1667, ptr %1669, ptr %1671
  %1673 = getelementptr inbounds nuw %"struct.moeshmem::StagingSlot", ptr %1672, i64 %1342
  %1674 = getelementptr inbounds nuw i8, ptr %1673, i64 8
  store i64 %1663, ptr %1674, align 8, !tbaa !79
  %1675 = getelementptr inbounds nuw i8, ptr %1673, i64 16
  store i64 %8, ptr %1675, align 8, !tbaa !77
  %1676 = lshr i64 %1320, 5
  %1677 = add nuw nsw i64 %1676, 1
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1673, i64 %1677) #6, !srcloc !67
  br label %1678

1678:                                             ; preds = %1662, %1443
  %1679 = phi i64 [ %1663, %1662 ], [ 0, %1443 ]
  %1680 = trunc i64 %1679 to i32
  %1681 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1680, i32 0, i32 31)
  %1682 = zext i32 %1681 to i64
  %1683 = lshr i64 %1679, 32
  %1684 = trunc nuw i64 %1683 to i32
  %1685 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %1684, i32 0, i32 31)
  %1686 = zext i32 %1685 to i64
  %1687 = shl nuw i64 %1686, 32
  %1688 = or disjoint i64 %1687, %1682
  br label %1689

1689:                                             ; preds = %1689, %1678
  %1690 = phi i64 [ %1688, %1678 ], [ %1706, %1689 ]
  %1691 = phi i32 [ 0, %1678 ], [ %1705, %1689 ]
  %1692 = phi i64 [ 0, %1678 ], [ %1704, %1689 ]
  %1693 = and i64 %1690, 15
  %1694 = icmp ult i64 %1690, 16
  %1695 = select i1 %1694, i64 0, i64 16
  %1696 = or disjoint i64 %1695, %1693
  %1697 = icmp samesign ugt i64 %1696, %1086
  %1698 = zext i1 %1697 to i32
  %1699 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %1698) #6, !srcloc !73
  %1700 = and i32 %1699, 15
  %1701 = zext nneg i32 %1700 to i64
  %1702 = zext nneg i32 %1691 to i64
  %1703 = shl i64 %1701, %1702
  %1704 = or i64 %1703, %1692
  %1705 = add i32 %1691, 4
  %1706 = lshr i64 %1690, 4
  %1707 = icmp ugt i32 %1699, 15
  br i1 %1707, label %1689, label %1708, !llvm.loop !74

1708:                                             ; preds = %1689
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %1709 = icmp eq i64 %1704, 0
  %1710 = add i64 %1101, %1085
  %1711 = sub i64 %1100, %1085
  br i1 %1709, label %1712, label %1099, !llvm.loop !85

1712:                                             ; preds = %1324, %1099, %1708
  %1713 = or i1 %13, %1102
  br i1 %1713, label %1746, label %1714

1714:                                             ; preds = %1712
  %1715 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %1716 = load ptr, ptr %1715, align 8, !tbaa !22
  %1717 = getelementptr inbounds nuw i8, ptr %1716, i64 4
  %1718 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %1717) #6, !srcloc !23
  %1719 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %1720 = load ptr, ptr %1719, align 8, !tbaa !24
  %1721 = add i32 %1718, 1
  %1722 = cmpxchg ptr %1720, i32 %1718, i32 %1721 seq_cst seq_cst, align 4
  %1723 = extractvalue { i32, i1 } %1722, 1
  br i1 %1723, label %1724, label %1729

1724:                                             ; preds = %1714
  %1725 = getelementptr inbounds nuw i8, ptr %1716, i64 12
  store i32 2, ptr %1725, align 4, !tbaa !25
  %1726 = getelementptr inbounds nuw i8, ptr %1716, i64 16
  store i32 %123, ptr %1726, align 8, !tbaa !40
  %1727 = getelementptr inbounds nuw i8, ptr %1716, i64 20
  store i32 0, ptr %1727, align 4, !tbaa !41
  %1728 = getelementptr inbounds nuw i8, ptr %1716, i64 24
  store i64 0, ptr %1728, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1716, i32 %1721) #6, !srcloc !29
  br label %1731

1729:                                             ; preds = %1714
  %1730 = getelementptr inbounds nuw i8, ptr %1716, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %1730, i32 1) #6, !srcloc !30
  br label %1731

1731:                                             ; preds = %1729, %1724
  %1732 = getelementptr inbounds nuw i8, ptr %1716, i64 48
  %1733 = load i32, ptr %1732, align 8, !tbaa !31
  %1734 = icmp eq i32 %1733, 0
  br i1 %1734, label %2142, label %1735

1735:                                             ; preds = %1731
  %1736 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1737 = getelementptr inbounds nuw i8, ptr %1716, i64 52
  br label %1738

1738:                                             ; preds = %1741, %1735
  %1739 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %1737) #6, !srcloc !33
  %1740 = icmp eq i32 %1739, 0
  br i1 %1740, label %1741, label %1745

1741:                                             ; preds = %1738
  %1742 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1743 = sub i64 %1742, %1736
  %1744 = icmp ult i64 %1743, 5000000000
  br i1 %1744, label %1738, label %1745, !llvm.loop !34

1745:                                             ; preds = %1741, %1738
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2142

1746:                                             ; preds = %1712, %1077
  %1747 = phi i1 [ %1078, %1077 ], [ %1102, %1712 ]
  br i1 %1747, label %1748, label %2142

1748:                                             ; preds = %719, %1746
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %13, label %2112, label %1749

1749:                                             ; preds = %1748
  %1750 = load i32, ptr %132, align 4, !tbaa !18
  %1751 = sub i32 %123, %1750
  %1752 = load i32, ptr %140, align 8, !tbaa !19
  %1753 = icmp ult i32 %1751, %1752
  br i1 %1753, label %1754, label %1783

1754:                                             ; preds = %1749
  %1755 = getelementptr inbounds nuw i8, ptr %11, i64 64
  %1756 = zext nneg i32 %1751 to i64
  %1757 = shl nuw i64 1, %1756
  %1758 = load i64, ptr %1755, align 8, !tbaa !44
  %1759 = and i64 %1758, %1757
  %1760 = icmp eq i64 %1759, 0
  br i1 %1760, label %2072, label %1761

1761:                                             ; preds = %1754
  %1762 = load ptr, ptr %11, align 8, !tbaa !20
  %1763 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1762, i64 %8
  %1764 = getelementptr inbounds nuw i8, ptr %1763, i64 48
  %1765 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1764) #6, !srcloc !57
  %1766 = load ptr, ptr %11, align 8, !tbaa !20
  %1767 = getelementptr inbounds nuw i8, ptr %1766, i64 238888
  %1768 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1767, i64 %8
  %1769 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1768) #6, !srcloc !57
  %1770 = icmp eq i64 %1769, 0
  %1771 = load ptr, ptr %11, align 8, !tbaa !20
  %1772 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1771, i64 %8
  %1773 = getelementptr inbounds nuw i8, ptr %1772, i64 56
  %1774 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1773) #6, !srcloc !60
  %1775 = icmp ult i64 %1774, %1765
  br i1 %1775, label %1776, label %1782

1776:                                             ; preds = %1761
  %1777 = getelementptr inbounds nuw i8, ptr %1772, i64 8
  %1778 = load ptr, ptr %1777, align 8, !tbaa !61
  %1779 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1778) #6, !srcloc !60
  %1780 = icmp ult i64 %1779, %1765
  br i1 %1780, label %1783, label %1781

1781:                                             ; preds = %1776
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1773, i64 %1779) #6, !srcloc !64
  br label %1782

1782:                                             ; preds = %1781, %1761
  br i1 %1770, label %2072, label %1783

1783:                                             ; preds = %1782, %1776, %1749
  %1784 = load i32, ptr %154, align 8
  %1785 = icmp eq i32 %1784, 0
  %1786 = select i1 %153, i1 %1785, i1 false
  br i1 %1786, label %1787, label %1792

1787:                                             ; preds = %1783
  %1788 = load i32, ptr %132, align 4, !tbaa !18
  %1789 = sub i32 %123, %1788
  %1790 = load i32, ptr %140, align 8, !tbaa !19
  %1791 = icmp ult i32 %1789, %1790
  br i1 %1791, label %1975, label %1792

1792:                                             ; preds = %1787, %1783
  %1793 = load ptr, ptr %11, align 8, !tbaa !20
  %1794 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1793, i64 %8
  %1795 = load ptr, ptr %1794, align 8, !tbaa !39
  %1796 = getelementptr inbounds nuw i8, ptr %1794, i64 24
  %1797 = load ptr, ptr %1796, align 8, !tbaa !55
  %1798 = getelementptr inbounds nuw i8, ptr %1794, i64 32
  %1799 = load i64, ptr %1798, align 8, !tbaa !21
  %1800 = getelementptr inbounds nuw i8, ptr %1794, i64 40
  %1801 = getelementptr inbounds nuw i8, ptr %1794, i64 56
  %1802 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1801) #6, !srcloc !57
  %1803 = getelementptr inbounds nuw i8, ptr %1794, i64 48
  %1804 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1803) #6, !srcloc !57
  %1805 = load ptr, ptr %11, align 8, !tbaa !20
  %1806 = getelementptr inbounds nuw i8, ptr %1805, i64 238888
  %1807 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1806, i64 %8
  %1808 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1807) #6, !srcloc !57
  %1809 = icmp eq i64 %1808, 0
  %1810 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %1800, i64 32) #6, !srcloc !58
  %1811 = add i64 %1810, 32
  %1812 = select i1 %1809, i32 0, i32 4
  %1813 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %1814 = load i64, ptr %1813, align 8, !tbaa !59
  %1815 = sub i64 %1811, %1802
  %1816 = icmp ult i64 %1815, %1799
  %1817 = sub i64 %1811, %1799
  %1818 = add i64 %1817, 32
  %1819 = add i64 %1799, -1
  %1820 = and i64 %1810, %1819
  %1821 = icmp eq i32 %122, 0
  %1822 = ptrtoint ptr %152 to i64
  %1823 = trunc i64 %1822 to i32
  %1824 = insertelement <4 x i32> <i32 1577058314, i32 poison, i32 poison, i32 poison>, i32 %1823, i64 1
  %1825 = lshr i64 %1822, 32
  %1826 = trunc nuw i64 %1825 to i32
  %1827 = insertelement <4 x i32> %1824, i32 %1826, i64 2
  %1828 = trunc i64 %6 to i32
  %1829 = insertelement <4 x i32> %1827, i32 %1828, i64 3
  %1830 = lshr i64 %6, 32
  %1831 = trunc nuw i64 %1830 to i32
  %1832 = insertelement <4 x i32> <i32 poison, i32 0, i32 0, i32 0>, i32 %1831, i64 0
  %1833 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %1823, i64 1
  %1834 = insertelement <4 x i32> %1833, i32 %1826, i64 2
  %1835 = insertelement <4 x i32> %1834, i32 %1828, i64 3
  %1836 = add i64 %1822, 4
  %1837 = trunc i64 %1836 to i32
  %1838 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %1837, i64 1
  %1839 = lshr i64 %1836, 32
  %1840 = trunc nuw i64 %1839 to i32
  %1841 = insertelement <4 x i32> %1838, i32 %1840, i64 2
  %1842 = insertelement <4 x i32> %1841, i32 %1831, i64 3
  %1843 = getelementptr inbounds nuw i8, ptr %1795, i64 %1820
  %1844 = getelementptr inbounds nuw i8, ptr %1843, i64 16
  %1845 = icmp eq i64 %1804, %1810
  %1846 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %1847 = getelementptr inbounds nuw i8, ptr %11, i64 872
  %1848 = select i1 %1821, <4 x i32> %1835, <4 x i32> %1829
  %1849 = select i1 %1821, <4 x i32> %1842, <4 x i32> %1832
  br label %1850

1850:                                             ; preds = %1961, %1792
  %1851 = phi i32 [ %1812, %1792 ], [ %1962, %1961 ]
  %1852 = phi i64 [ 0, %1792 ], [ %1963, %1961 ]
  %1853 = phi i64 [ 0, %1792 ], [ %1964, %1961 ]
  %1854 = phi i32 [ 24, %1792 ], [ %1888, %1961 ]
  %1855 = icmp slt i32 %1851, 2
  br i1 %1855, label %1856, label %1876

1856:                                             ; preds = %1850
  br i1 %1816, label %1875, label %1857

1857:                                             ; preds = %1856
  %1858 = load ptr, ptr %11, align 8, !tbaa !20
  %1859 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1858, i64 %8
  %1860 = getelementptr inbounds nuw i8, ptr %1859, i64 56
  %1861 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1860) #6, !srcloc !60
  %1862 = icmp ult i64 %1861, %1818
  br i1 %1862, label %1863, label %1875

1863:                                             ; preds = %1857
  %1864 = getelementptr inbounds nuw i8, ptr %1859, i64 8
  %1865 = load ptr, ptr %1864, align 8, !tbaa !61
  %1866 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %1865) #6, !srcloc !60
  %1867 = icmp ult i64 %1866, %1818
  br i1 %1867, label %1869, label %1868

1868:                                             ; preds = %1863
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1860, i64 %1866) #6, !srcloc !64
  br label %1875

1869:                                             ; preds = %1863
  %1870 = icmp eq i32 %1851, 0
  br i1 %1870, label %1871, label %1876

1871:                                             ; preds = %1869
  %1872 = load ptr, ptr %11, align 8, !tbaa !20
  %1873 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1872, i64 %8
  %1874 = getelementptr inbounds nuw i8, ptr %1873, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1874, i64 1) #6, !srcloc !49
  br label %1876

1875:                                             ; preds = %1868, %1857, %1856
  store <4 x i32> %1848, ptr %1843, align 16, !tbaa !45
  store <4 x i32> %1849, ptr %1844, align 16, !tbaa !45
  br label %1876, !llvm.loop !93

1876:                                             ; preds = %1875, %1871, %1869, %1850
  %1877 = phi i32 [ %1851, %1850 ], [ 1, %1869 ], [ 1, %1871 ], [ 2, %1875 ]
  %1878 = icmp eq i32 %1877, 2
  br i1 %1878, label %1879, label %1884

1879:                                             ; preds = %1876
  br i1 %1845, label %1883, label %1880

1880:                                             ; preds = %1879
  %1881 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1803) #6, !srcloc !57
  %1882 = icmp eq i64 %1881, %1810
  br i1 %1882, label %1883, label %1884

1883:                                             ; preds = %1880, %1879
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %1797, i64 %1811) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1803, i64 %1811) #6, !srcloc !67
  br label %1884

1884:                                             ; preds = %1883, %1880, %1876
  %1885 = phi i32 [ 3, %1883 ], [ %1877, %1876 ], [ 2, %1880 ]
  %1886 = icmp samesign ugt i32 %1885, 2
  br i1 %1886, label %1965, label %1887

1887:                                             ; preds = %1884
  %1888 = add i32 %1854, 1
  %1889 = and i32 %1888, 31
  %1890 = icmp eq i32 %1889, 0
  br i1 %1890, label %1891, label %1961

1891:                                             ; preds = %1887
  %1892 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %1893 = icmp eq i64 %1853, 0
  br i1 %1893, label %1917, label %1894

1894:                                             ; preds = %1891
  %1895 = icmp eq i32 %1885, 1
  br i1 %1895, label %1896, label %1910

1896:                                             ; preds = %1894
  %1897 = load ptr, ptr %11, align 8, !tbaa !20
  %1898 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %1897, i64 %8
  %1899 = getelementptr inbounds nuw i8, ptr %1898, i64 27944
  %1900 = getelementptr inbounds nuw i8, ptr %1898, i64 27952
  %1901 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1900) #6, !srcloc !57
  %1902 = add i64 %1901, 2000
  %1903 = icmp ugt i64 %1892, %1902
  br i1 %1903, label %1904, label %1910

1904:                                             ; preds = %1896
  %1905 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %1900, i64 %1901, i64 %1892) #6, !srcloc !68
  %1906 = icmp eq i64 %1905, %1901
  br i1 %1906, label %1907, label %1910

1907:                                             ; preds = %1904
  %1908 = tail call i64 @llvm.umax.i64(i64 %1853, i64 %1901)
  %1909 = sub i64 %1892, %1908
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %1899, i64 %1909) #6, !srcloc !49
  br label %1910

1910:                                             ; preds = %1907, %1904, %1896, %1894
  %1911 = load ptr, ptr %11, align 8, !tbaa !20
  %1912 = getelementptr inbounds nuw i8, ptr %1911, i64 238888
  %1913 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1912, i64 %8
  %1914 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1913) #6, !srcloc !57
  %1915 = icmp eq i64 %1914, 0
  %1916 = select i1 %1915, i32 %1885, i32 4
  br label %1917

1917:                                             ; preds = %1910, %1891
  %1918 = phi i32 [ %1885, %1891 ], [ %1916, %1910 ]
  %1919 = phi i64 [ %1892, %1891 ], [ %1853, %1910 ]
  %1920 = and i32 %1888, 992
  %1921 = icmp eq i32 %1920, 0
  br i1 %1921, label %1922, label %1961

1922:                                             ; preds = %1917
  %1923 = sub i64 %1892, %1919
  %1924 = load ptr, ptr %1846, align 8, !tbaa !69
  %1925 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %1924) #6, !srcloc !33
  %1926 = icmp eq i32 %1925, 0
  br i1 %1926, label %1927, label %1958

1927:                                             ; preds = %1922
  %1928 = icmp ult i64 %1923, 50000000
  br i1 %1928, label %1929, label %1931

1929:                                             ; preds = %1927
  %1930 = icmp ugt i64 %1923, %1814
  br label %1958

1931:                                             ; preds = %1927
  %1932 = load ptr, ptr %1847, align 8, !tbaa !70
  %1933 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %1932) #6, !srcloc !57
  %1934 = icmp eq i64 %1852, 0
  %1935 = select i1 %1934, i64 %1933, i64 %1852
  %1936 = getelementptr inbounds nuw i8, ptr %1932, i64 24
  %1937 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1936) #6, !srcloc !57
  %1938 = icmp ugt i64 %1935, %1937
  br i1 %1938, label %1941, label %1939

1939:                                             ; preds = %1931
  %1940 = getelementptr inbounds nuw i8, ptr %1932, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1940, i64 1) #6, !srcloc !64
  br label %1941

1941:                                             ; preds = %1939, %1931
  %1942 = sub i64 %1933, %1935
  %1943 = add i64 %1942, 125000000
  %1944 = tail call i64 @llvm.umin.i64(i64 %1923, i64 %1943)
  %1945 = icmp ugt i64 %1944, %1814
  %1946 = lshr i64 %1923, 5
  %1947 = icmp ugt i64 %1946, %1814
  %1948 = or i1 %1947, %1945
  br i1 %1948, label %1958, label %1949

1949:                                             ; preds = %1941
  %1950 = getelementptr inbounds nuw i8, ptr %1932, i64 16
  %1951 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1950) #6, !srcloc !57
  %1952 = icmp eq i64 %1951, 0
  br i1 %1952, label %1953, label %1958

1953:                                             ; preds = %1949
  %1954 = icmp ugt i64 %1942, 199999999
  br i1 %1954, label %1955, label %1958

1955:                                             ; preds = %1953
  %1956 = getelementptr inbounds nuw i8, ptr %1932, i64 8
  %1957 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1956) #6, !srcloc !57
  br label %1958

1958:                                             ; preds = %1955, %1953, %1949, %1941, %1929, %1922
  %1959 = phi i64 [ %1852, %1929 ], [ %1935, %1941 ], [ %1935, %1955 ], [ %1935, %1953 ], [ %1935, %1949 ], [ %1852, %1922 ]
  %1960 = phi i1 [ %1930, %1929 ], [ true, %1941 ], [ false, %1955 ], [ false, %1953 ], [ true, %1949 ], [ true, %1922 ]
  br i1 %1960, label %1965, label %1961

1961:                                             ; preds = %1958, %1917, %1887
  %1962 = phi i32 [ %1918, %1958 ], [ %1918, %1917 ], [ %1885, %1887 ]
  %1963 = phi i64 [ %1959, %1958 ], [ %1852, %1917 ], [ %1852, %1887 ]
  %1964 = phi i64 [ %1919, %1958 ], [ %1919, %1917 ], [ %1853, %1887 ]
  br label %1850, !llvm.loop !94

1965:                                             ; preds = %1958, %1884
  %1966 = phi i32 [ %1885, %1884 ], [ %1918, %1958 ]
  %1967 = icmp eq i32 %1966, 3
  br i1 %1967, label %1972, label %1968

1968:                                             ; preds = %1965
  %1969 = load ptr, ptr %11, align 8, !tbaa !20
  %1970 = getelementptr inbounds nuw i8, ptr %1969, i64 238888
  %1971 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1970, i64 %8
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1971, i64 32) #6, !srcloc !49
  br label %1972

1972:                                             ; preds = %1968, %1965
  %1973 = phi i64 [ 0, %1968 ], [ %1811, %1965 ]
  %1974 = icmp ne i64 %1973, 0
  br label %2076

1975:                                             ; preds = %1787
  %1976 = load ptr, ptr %11, align 8, !tbaa !20
  %1977 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1976, i64 %8
  %1978 = getelementptr inbounds nuw i8, ptr %1977, i64 48
  %1979 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1978) #6, !srcloc !57
  %1980 = load ptr, ptr %11, align 8, !tbaa !20
  %1981 = getelementptr inbounds nuw i8, ptr %1980, i64 238888
  %1982 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %1981, i64 %8
  %1983 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %1982) #6, !srcloc !57
  %1984 = icmp eq i64 %1983, 0
  br i1 %1984, label %1985, label %2076

1985:                                             ; preds = %1975
  %1986 = getelementptr inbounds nuw i8, ptr %11, i64 56
  %1987 = load i64, ptr %1986, align 8, !tbaa !59
  %1988 = getelementptr inbounds nuw i8, ptr %11, i64 16
  %1989 = getelementptr inbounds nuw i8, ptr %11, i64 872
  br label %1990

1990:                                             ; preds = %2069, %1985
  %1991 = phi i64 [ 0, %1985 ], [ %2070, %2069 ]
  %1992 = phi i64 [ 0, %1985 ], [ %2071, %2069 ]
  %1993 = phi i32 [ 24, %1985 ], [ %2006, %2069 ]
  %1994 = load ptr, ptr %11, align 8, !tbaa !20
  %1995 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %1994, i64 %8
  %1996 = getelementptr inbounds nuw i8, ptr %1995, i64 56
  %1997 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %1996) #6, !srcloc !60
  %1998 = icmp ult i64 %1997, %1979
  br i1 %1998, label %1999, label %2072

1999:                                             ; preds = %1990
  %2000 = getelementptr inbounds nuw i8, ptr %1995, i64 8
  %2001 = load ptr, ptr %2000, align 8, !tbaa !61
  %2002 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %2001) #6, !srcloc !60
  %2003 = icmp ult i64 %2002, %1979
  br i1 %2003, label %2005, label %2004

2004:                                             ; preds = %1999
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %1996, i64 %2002) #6, !srcloc !64
  br label %2072

2005:                                             ; preds = %1999
  %2006 = add i32 %1993, 1
  %2007 = and i32 %2006, 31
  %2008 = icmp eq i32 %2007, 0
  br i1 %2008, label %2009, label %2069

2009:                                             ; preds = %2005
  %2010 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2011 = icmp eq i64 %1992, 0
  br i1 %2011, label %2026, label %2012

2012:                                             ; preds = %2009
  %2013 = load ptr, ptr %11, align 8, !tbaa !20
  %2014 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %2013, i64 %8
  %2015 = getelementptr inbounds nuw i8, ptr %2014, i64 27944
  %2016 = getelementptr inbounds nuw i8, ptr %2014, i64 27952
  %2017 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2016) #6, !srcloc !57
  %2018 = add i64 %2017, 2000
  %2019 = icmp ugt i64 %2010, %2018
  br i1 %2019, label %2020, label %2026

2020:                                             ; preds = %2012
  %2021 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %2016, i64 %2017, i64 %2010) #6, !srcloc !68
  %2022 = icmp eq i64 %2021, %2017
  br i1 %2022, label %2023, label %2026

2023:                                             ; preds = %2020
  %2024 = tail call i64 @llvm.umax.i64(i64 %1992, i64 %2017)
  %2025 = sub i64 %2010, %2024
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %2015, i64 %2025) #6, !srcloc !49
  br label %2026

2026:                                             ; preds = %2023, %2020, %2012, %2009
  %2027 = phi i64 [ %2010, %2009 ], [ %1992, %2012 ], [ %1992, %2020 ], [ %1992, %2023 ]
  %2028 = and i32 %2006, 992
  %2029 = icmp eq i32 %2028, 0
  br i1 %2029, label %2030, label %2069

2030:                                             ; preds = %2026
  %2031 = sub i64 %2010, %2027
  %2032 = load ptr, ptr %1988, align 8, !tbaa !69
  %2033 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %2032) #6, !srcloc !33
  %2034 = icmp eq i32 %2033, 0
  br i1 %2034, label %2035, label %2076

2035:                                             ; preds = %2030
  %2036 = icmp ult i64 %2031, 50000000
  br i1 %2036, label %2037, label %2039

2037:                                             ; preds = %2035
  %2038 = icmp ugt i64 %2031, %1987
  br label %2066

2039:                                             ; preds = %2035
  %2040 = load ptr, ptr %1989, align 8, !tbaa !70
  %2041 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %2040) #6, !srcloc !57
  %2042 = icmp eq i64 %1991, 0
  %2043 = select i1 %2042, i64 %2041, i64 %1991
  %2044 = getelementptr inbounds nuw i8, ptr %2040, i64 24
  %2045 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2044) #6, !srcloc !57
  %2046 = icmp ugt i64 %2043, %2045
  br i1 %2046, label %2049, label %2047

2047:                                             ; preds = %2039
  %2048 = getelementptr inbounds nuw i8, ptr %2040, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %2048, i64 1) #6, !srcloc !64
  br label %2049

2049:                                             ; preds = %2047, %2039
  %2050 = sub i64 %2041, %2043
  %2051 = add i64 %2050, 125000000
  %2052 = tail call i64 @llvm.umin.i64(i64 %2031, i64 %2051)
  %2053 = icmp ugt i64 %2052, %1987
  %2054 = lshr i64 %2031, 5
  %2055 = icmp ugt i64 %2054, %1987
  %2056 = or i1 %2055, %2053
  br i1 %2056, label %2076, label %2057

2057:                                             ; preds = %2049
  %2058 = getelementptr inbounds nuw i8, ptr %2040, i64 16
  %2059 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2058) #6, !srcloc !57
  %2060 = icmp eq i64 %2059, 0
  br i1 %2060, label %2061, label %2076

2061:                                             ; preds = %2057
  %2062 = icmp ugt i64 %2050, 199999999
  br i1 %2062, label %2063, label %2066

2063:                                             ; preds = %2061
  %2064 = getelementptr inbounds nuw i8, ptr %2040, i64 8
  %2065 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %2064) #6, !srcloc !57
  br label %2066

2066:                                             ; preds = %2063, %2061, %2037
  %2067 = phi i64 [ %1991, %2037 ], [ %2043, %2061 ], [ %2043, %2063 ]
  %2068 = phi i1 [ %2038, %2037 ], [ false, %2061 ], [ false, %2063 ]
  br i1 %2068, label %2076, label %2069

2069:                                             ; preds = %2066, %2026, %2005
  %2070 = phi i64 [ %2067, %2066 ], [ %1991, %2026 ], [ %1991, %2005 ]
  %2071 = phi i64 [ %2027, %2066 ], [ %2027, %2026 ], [ %1992, %2005 ]
  br label %1990, !llvm.loop !80

2072:                                             ; preds = %1990, %2004, %1782, %1754
  %2073 = icmp eq i32 %122, 0
  br i1 %2073, label %2074, label %2075

2074:                                             ; preds = %2072
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %152, i64 %6) #6, !srcloc !67
  br label %2076

2075:                                             ; preds = %2072
  tail call void asm sideeffect "red.release.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr %152, i64 %6) #6, !srcloc !92
  br label %2076

2076:                                             ; preds = %2030, %2049, %2057, %2066, %1972, %1975, %2074, %2075
  %2077 = phi i1 [ false, %1975 ], [ %1974, %1972 ], [ true, %2075 ], [ true, %2074 ], [ false, %2066 ], [ false, %2057 ], [ false, %2049 ], [ false, %2030 ]
  br i1 %2077, label %2110, label %2078

2078:                                             ; preds = %2076
  %2079 = getelementptr inbounds nuw i8, ptr %11, i64 32
  %2080 = load ptr, ptr %2079, align 8, !tbaa !22
  %2081 = getelementptr inbounds nuw i8, ptr %2080, i64 4
  %2082 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %2081) #6, !srcloc !23
  %2083 = getelementptr inbounds nuw i8, ptr %11, i64 40
  %2084 = load ptr, ptr %2083, align 8, !tbaa !24
  %2085 = add i32 %2082, 1
  %2086 = cmpxchg ptr %2084, i32 %2082, i32 %2085 seq_cst seq_cst, align 4
  %2087 = extractvalue { i32, i1 } %2086, 1
  br i1 %2087, label %2088, label %2093

2088:                                             ; preds = %2078
  %2089 = getelementptr inbounds nuw i8, ptr %2080, i64 12
  store i32 2, ptr %2089, align 4, !tbaa !25
  %2090 = getelementptr inbounds nuw i8, ptr %2080, i64 16
  store i32 %123, ptr %2090, align 8, !tbaa !40
  %2091 = getelementptr inbounds nuw i8, ptr %2080, i64 20
  store i32 0, ptr %2091, align 4, !tbaa !41
  %2092 = getelementptr inbounds nuw i8, ptr %2080, i64 24
  store i64 0, ptr %2092, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %2080, i32 %2085) #6, !srcloc !29
  br label %2095

2093:                                             ; preds = %2078
  %2094 = getelementptr inbounds nuw i8, ptr %2080, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %2094, i32 1) #6, !srcloc !30
  br label %2095

2095:                                             ; preds = %2093, %2088
  %2096 = getelementptr inbounds nuw i8, ptr %2080, i64 48
  %2097 = load i32, ptr %2096, align 8, !tbaa !31
  %2098 = icmp eq i32 %2097, 0
  br i1 %2098, label %2110, label %2099

2099:                                             ; preds = %2095
  %2100 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2101 = getelementptr inbounds nuw i8, ptr %2080, i64 52
  br label %2102

2102:                                             ; preds = %2105, %2099
  %2103 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %2101) #6, !srcloc !33
  %2104 = icmp eq i32 %2103, 0
  br i1 %2104, label %2105, label %2109

2105:                                             ; preds = %2102
  %2106 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %2107 = sub i64 %2106, %2100
  %2108 = icmp ult i64 %2107, 5000000000
  br i1 %2108, label %2102, label %2109, !llvm.loop !34

2109:                                             ; preds = %2105, %2102
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %2110

2110:                                             ; preds = %2095, %2109, %2076
  %2111 = zext i1 %2077 to i32
  br label %2112

2112:                                             ; preds = %2110, %1748
  %2113 = phi i32 [ %2111, %2110 ], [ 1, %1748 ]
  %2114 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %2113, i32 0, i32 31)
  %2115 = zext i32 %2114 to i64
  %2116 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %2117 = zext i32 %2116 to i64
  %2118 = shl nuw i64 %2117, 32
  %2119 = or disjoint i64 %2118, %2115
  %2120 = zext nneg i32 %12 to i64
  br label %2121

2121:                                             ; preds = %2112, %2121
  %2122 = phi i64 [ %2119, %2112 ], [ %2138, %2121 ]
  %2123 = phi i32 [ 0, %2112 ], [ %2137, %2121 ]
  %2124 = phi i64 [ 0, %2112 ], [ %2136, %2121 ]
  %2125 = and i64 %2122, 15
  %2126 = icmp ult i64 %2122, 16
  %2127 = select i1 %2126, i64 0, i64 16
  %2128 = or disjoint i64 %2127, %2125
  %2129 = icmp samesign ugt i64 %2128, %2120
  %2130 = zext i1 %2129 to i32
  %2131 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %2130) #6, !srcloc !73
  %2132 = and i32 %2131, 15
  %2133 = zext nneg i32 %2132 to i64
  %2134 = zext nneg i32 %2123 to i64
  %2135 = shl i64 %2133, %2134
  %2136 = or i64 %2135, %2124
  %2137 = add i32 %2123, 4
  %2138 = lshr i64 %2122, 4
  %2139 = icmp ugt i32 %2131, 15
  br i1 %2139, label %2121, label %2140, !llvm.loop !74

2140:                                             ; preds = %2121
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %2141 = icmp ne i64 %2136, 0
  br label %2142

2142:                                             ; preds = %1745, %1731, %574, %1746, %2140
  %2143 = phi i1 [ %575, %574 ], [ false, %1746 ], [ %2141, %2140 ], [ false, %1731 ], [ false, %1745 ]
  %2144 = zext i1 %2143 to i64
  br label %2145

2145:                                             ; preds = %99, %113, %67, %34, %53, %2142, %114, %68
  %2146 = phi i64 [ 0, %114 ], [ 0, %68 ], [ %2144, %2142 ], [ 0, %67 ], [ 0, %53 ], [ 0, %34 ], [ 0, %113 ], [ 0, %99 ]
  ret i64 %2146
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_signal(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4, i64 %5) local_unnamed_addr #1 {
  %7 = inttoptr i64 %1 to ptr addrspace(1)
  %8 = addrspacecast ptr addrspace(1) %7 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %9 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %10 = icmp ne i32 %9, 0
  %11 = getelementptr inbounds nuw i8, ptr %8, i64 84
  %12 = load i32, ptr %11, align 4, !tbaa !17
  %13 = zext i32 %12 to i64
  %14 = icmp ult i64 %5, %13
  br i1 %14, label %15, label %29

15:                                               ; preds = %6
  %16 = load ptr, ptr %8, align 8, !tbaa !20
  %17 = getelementptr inbounds nuw i8, ptr %16, i64 236824
  %18 = load i64, ptr %17, align 8, !tbaa !21
  %19 = getelementptr inbounds nuw i8, ptr %16, i64 236832
  %20 = load i64, ptr %19, align 8, !tbaa !21
  %21 = sub i64 %2, %18
  %22 = icmp ugt i64 %21, 4095
  %23 = icmp ule i64 %21, %20
  %24 = select i1 %22, i1 %23, i1 false
  %25 = sub nuw i64 %20, %21
  %26 = icmp ugt i64 %25, 7
  %27 = select i1 %24, i1 %26, i1 false
  %28 = or i1 %10, %27
  br i1 %28, label %63, label %30

29:                                               ; preds = %6
  br i1 %10, label %490, label %30

30:                                               ; preds = %29, %15
  %31 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %32 = load ptr, ptr %31, align 8, !tbaa !22
  %33 = getelementptr inbounds nuw i8, ptr %32, i64 4
  %34 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %33) #6, !srcloc !23
  %35 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %36 = load ptr, ptr %35, align 8, !tbaa !24
  %37 = add i32 %34, 1
  %38 = cmpxchg ptr %36, i32 %34, i32 %37 seq_cst seq_cst, align 4
  %39 = extractvalue { i32, i1 } %38, 1
  br i1 %39, label %40, label %46

40:                                               ; preds = %30
  %41 = select i1 %14, i32 65, i32 64
  %42 = getelementptr inbounds nuw i8, ptr %32, i64 12
  store i32 %41, ptr %42, align 4, !tbaa !25
  %43 = select i1 %14, i64 %2, i64 %5
  %44 = getelementptr inbounds nuw i8, ptr %32, i64 24
  store i64 %43, ptr %44, align 8, !tbaa !27
  %45 = getelementptr inbounds nuw i8, ptr %32, i64 32
  store i64 8, ptr %45, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %32, i32 %37) #6, !srcloc !29
  br label %48

46:                                               ; preds = %30
  %47 = getelementptr inbounds nuw i8, ptr %32, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %47, i32 1) #6, !srcloc !30
  br label %48

48:                                               ; preds = %46, %40
  %49 = getelementptr inbounds nuw i8, ptr %32, i64 48
  %50 = load i32, ptr %49, align 8, !tbaa !31
  %51 = icmp eq i32 %50, 0
  br i1 %51, label %490, label %52

52:                                               ; preds = %48
  %53 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %54 = getelementptr inbounds nuw i8, ptr %32, i64 52
  br label %55

55:                                               ; preds = %58, %52
  %56 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %54) #6, !srcloc !33
  %57 = icmp eq i32 %56, 0
  br i1 %57, label %58, label %62

58:                                               ; preds = %55
  %59 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %60 = sub i64 %59, %53
  %61 = icmp ult i64 %60, 5000000000
  br i1 %61, label %55, label %62, !llvm.loop !34

62:                                               ; preds = %55, %58
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %490

63:                                               ; preds = %15
  br i1 %27, label %64, label %490

64:                                               ; preds = %63
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %10, label %459, label %65

65:                                               ; preds = %64
  %66 = inttoptr i64 %2 to ptr addrspace(1)
  %67 = addrspacecast ptr addrspace(1) %66 to ptr
  %68 = trunc i64 %4 to i32
  %69 = trunc nuw i64 %5 to i32
  %70 = getelementptr inbounds nuw i8, ptr %8, i64 24
  %71 = load ptr, ptr %70, align 8, !tbaa !38
  %72 = load i32, ptr %71, align 4, !tbaa !3
  %73 = icmp eq i32 %72, 0
  %74 = ptrtoint ptr %67 to i64
  %75 = getelementptr inbounds nuw i8, ptr %8, i64 104
  %76 = getelementptr inbounds nuw i8, ptr %8, i64 80
  %77 = load i32, ptr %76, align 8, !tbaa !7
  %78 = getelementptr inbounds nuw i8, ptr %8, i64 92
  %79 = load i32, ptr %78, align 4, !tbaa !18
  %80 = sub i32 %77, %79
  %81 = zext i32 %80 to i64
  %82 = getelementptr inbounds nuw ptr, ptr %75, i64 %81
  %83 = load ptr, ptr %82, align 8, !tbaa !39
  %84 = ptrtoint ptr %83 to i64
  %85 = sub i32 %69, %79
  %86 = getelementptr inbounds nuw i8, ptr %8, i64 96
  %87 = load i32, ptr %86, align 8, !tbaa !19
  %88 = icmp uge i32 %85, %87
  br i1 %88, label %93, label %89

89:                                               ; preds = %65
  %90 = zext i32 %85 to i64
  %91 = getelementptr inbounds nuw ptr, ptr %75, i64 %90
  %92 = load ptr, ptr %91, align 8, !tbaa !39
  br label %93

93:                                               ; preds = %89, %65
  %94 = phi ptr [ %92, %89 ], [ inttoptr (i64 4611686018427387904 to ptr), %65 ]
  %95 = sub i64 %74, %84
  %96 = getelementptr inbounds nuw i8, ptr %94, i64 %95
  %97 = or i1 %73, %88
  %98 = select i1 %97, ptr %96, ptr %67
  br i1 %88, label %128, label %99

99:                                               ; preds = %93
  %100 = getelementptr inbounds nuw i8, ptr %8, i64 64
  %101 = zext nneg i32 %85 to i64
  %102 = shl nuw i64 1, %101
  %103 = load i64, ptr %100, align 8, !tbaa !44
  %104 = and i64 %103, %102
  %105 = icmp eq i64 %104, 0
  br i1 %105, label %419, label %106

106:                                              ; preds = %99
  %107 = load ptr, ptr %8, align 8, !tbaa !20
  %108 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %107, i64 %5
  %109 = getelementptr inbounds nuw i8, ptr %108, i64 48
  %110 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %109) #6, !srcloc !57
  %111 = load ptr, ptr %8, align 8, !tbaa !20
  %112 = getelementptr inbounds nuw i8, ptr %111, i64 238888
  %113 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %112, i64 %5
  %114 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %113) #6, !srcloc !57
  %115 = icmp eq i64 %114, 0
  %116 = load ptr, ptr %8, align 8, !tbaa !20
  %117 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %116, i64 %5
  %118 = getelementptr inbounds nuw i8, ptr %117, i64 56
  %119 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %118) #6, !srcloc !60
  %120 = icmp ult i64 %119, %110
  br i1 %120, label %121, label %127

121:                                              ; preds = %106
  %122 = getelementptr inbounds nuw i8, ptr %117, i64 8
  %123 = load ptr, ptr %122, align 8, !tbaa !61
  %124 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %123) #6, !srcloc !60
  %125 = icmp ult i64 %124, %110
  br i1 %125, label %128, label %126

126:                                              ; preds = %121
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %118, i64 %124) #6, !srcloc !64
  br label %127

127:                                              ; preds = %126, %106
  br i1 %115, label %419, label %128

128:                                              ; preds = %127, %121, %93
  %129 = icmp ne i32 %68, 0
  %130 = getelementptr inbounds nuw i8, ptr %8, i64 88
  %131 = load i32, ptr %130, align 8
  %132 = icmp eq i32 %131, 0
  %133 = select i1 %129, i1 %132, i1 false
  br i1 %133, label %134, label %139

134:                                              ; preds = %128
  %135 = load i32, ptr %78, align 4, !tbaa !18
  %136 = sub i32 %69, %135
  %137 = load i32, ptr %86, align 8, !tbaa !19
  %138 = icmp ult i32 %136, %137
  br i1 %138, label %322, label %139

139:                                              ; preds = %134, %128
  %140 = load ptr, ptr %8, align 8, !tbaa !20
  %141 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %140, i64 %5
  %142 = load ptr, ptr %141, align 8, !tbaa !39
  %143 = getelementptr inbounds nuw i8, ptr %141, i64 24
  %144 = load ptr, ptr %143, align 8, !tbaa !55
  %145 = getelementptr inbounds nuw i8, ptr %141, i64 32
  %146 = load i64, ptr %145, align 8, !tbaa !21
  %147 = getelementptr inbounds nuw i8, ptr %141, i64 40
  %148 = getelementptr inbounds nuw i8, ptr %141, i64 56
  %149 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %148) #6, !srcloc !57
  %150 = getelementptr inbounds nuw i8, ptr %141, i64 48
  %151 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %150) #6, !srcloc !57
  %152 = load ptr, ptr %8, align 8, !tbaa !20
  %153 = getelementptr inbounds nuw i8, ptr %152, i64 238888
  %154 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %153, i64 %5
  %155 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %154) #6, !srcloc !57
  %156 = icmp eq i64 %155, 0
  %157 = tail call i64 asm sideeffect "atom.relaxed.sys.global.add.u64 $0, [$1], $0;", "=l,l,0,~{memory}"(ptr nonnull %147, i64 32) #6, !srcloc !58
  %158 = add i64 %157, 32
  %159 = select i1 %156, i32 0, i32 4
  %160 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %161 = load i64, ptr %160, align 8, !tbaa !59
  %162 = sub i64 %158, %149
  %163 = icmp ult i64 %162, %146
  %164 = sub i64 %158, %146
  %165 = add i64 %164, 32
  %166 = add i64 %146, -1
  %167 = and i64 %157, %166
  %168 = icmp eq i32 %68, 0
  %169 = ptrtoint ptr %98 to i64
  %170 = trunc i64 %169 to i32
  %171 = insertelement <4 x i32> <i32 1577058314, i32 poison, i32 poison, i32 poison>, i32 %170, i64 1
  %172 = lshr i64 %169, 32
  %173 = trunc nuw i64 %172 to i32
  %174 = insertelement <4 x i32> %171, i32 %173, i64 2
  %175 = trunc i64 %3 to i32
  %176 = insertelement <4 x i32> %174, i32 %175, i64 3
  %177 = lshr i64 %3, 32
  %178 = trunc nuw i64 %177 to i32
  %179 = insertelement <4 x i32> <i32 poison, i32 0, i32 0, i32 0>, i32 %178, i64 0
  %180 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %170, i64 1
  %181 = insertelement <4 x i32> %180, i32 %173, i64 2
  %182 = insertelement <4 x i32> %181, i32 %175, i64 3
  %183 = add i64 %169, 4
  %184 = trunc i64 %183 to i32
  %185 = insertelement <4 x i32> <i32 5, i32 poison, i32 poison, i32 poison>, i32 %184, i64 1
  %186 = lshr i64 %183, 32
  %187 = trunc nuw i64 %186 to i32
  %188 = insertelement <4 x i32> %185, i32 %187, i64 2
  %189 = insertelement <4 x i32> %188, i32 %178, i64 3
  %190 = getelementptr inbounds nuw i8, ptr %142, i64 %167
  %191 = getelementptr inbounds nuw i8, ptr %190, i64 16
  %192 = icmp eq i64 %151, %157
  %193 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %194 = getelementptr inbounds nuw i8, ptr %8, i64 872
  %195 = select i1 %168, <4 x i32> %182, <4 x i32> %176
  %196 = select i1 %168, <4 x i32> %189, <4 x i32> %179
  br label %197

197:                                              ; preds = %308, %139
  %198 = phi i32 [ %159, %139 ], [ %309, %308 ]
  %199 = phi i64 [ 0, %139 ], [ %310, %308 ]
  %200 = phi i64 [ 0, %139 ], [ %311, %308 ]
  %201 = phi i32 [ 24, %139 ], [ %235, %308 ]
  %202 = icmp slt i32 %198, 2
  br i1 %202, label %203, label %223

203:                                              ; preds = %197
  br i1 %163, label %222, label %204

204:                                              ; preds = %203
  %205 = load ptr, ptr %8, align 8, !tbaa !20
  %206 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %205, i64 %5
  %207 = getelementptr inbounds nuw i8, ptr %206, i64 56
  %208 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %207) #6, !srcloc !60
  %209 = icmp ult i64 %208, %165
  br i1 %209, label %210, label %222

210:                                              ; preds = %204
  %211 = getelementptr inbounds nuw i8, ptr %206, i64 8
  %212 = load ptr, ptr %211, align 8, !tbaa !61
  %213 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %212) #6, !srcloc !60
  %214 = icmp ult i64 %213, %165
  br i1 %214, label %216, label %215

215:                                              ; preds = %210
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %207, i64 %213) #6, !srcloc !64
  br label %222

216:                                              ; preds = %210
  %217 = icmp eq i32 %198, 0
  br i1 %217, label %218, label %223

218:                                              ; preds = %216
  %219 = load ptr, ptr %8, align 8, !tbaa !20
  %220 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %219, i64 %5
  %221 = getelementptr inbounds nuw i8, ptr %220, i64 27960
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %221, i64 1) #6, !srcloc !49
  br label %223

222:                                              ; preds = %215, %204, %203
  store <4 x i32> %195, ptr %190, align 16, !tbaa !45
  store <4 x i32> %196, ptr %191, align 16, !tbaa !45
  br label %223, !llvm.loop !93

223:                                              ; preds = %222, %218, %216, %197
  %224 = phi i32 [ %198, %197 ], [ 1, %216 ], [ 1, %218 ], [ 2, %222 ]
  %225 = icmp eq i32 %224, 2
  br i1 %225, label %226, label %231

226:                                              ; preds = %223
  br i1 %192, label %230, label %227

227:                                              ; preds = %226
  %228 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %150) #6, !srcloc !57
  %229 = icmp eq i64 %228, %157
  br i1 %229, label %230, label %231

230:                                              ; preds = %227, %226
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %144, i64 %158) #6, !srcloc !64
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %150, i64 %158) #6, !srcloc !67
  br label %231

231:                                              ; preds = %230, %227, %223
  %232 = phi i32 [ 3, %230 ], [ %224, %223 ], [ 2, %227 ]
  %233 = icmp samesign ugt i32 %232, 2
  br i1 %233, label %312, label %234

234:                                              ; preds = %231
  %235 = add i32 %201, 1
  %236 = and i32 %235, 31
  %237 = icmp eq i32 %236, 0
  br i1 %237, label %238, label %308

238:                                              ; preds = %234
  %239 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %240 = icmp eq i64 %200, 0
  br i1 %240, label %264, label %241

241:                                              ; preds = %238
  %242 = icmp eq i32 %232, 1
  br i1 %242, label %243, label %257

243:                                              ; preds = %241
  %244 = load ptr, ptr %8, align 8, !tbaa !20
  %245 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %244, i64 %5
  %246 = getelementptr inbounds nuw i8, ptr %245, i64 27944
  %247 = getelementptr inbounds nuw i8, ptr %245, i64 27952
  %248 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %247) #6, !srcloc !57
  %249 = add i64 %248, 2000
  %250 = icmp ugt i64 %239, %249
  br i1 %250, label %251, label %257

251:                                              ; preds = %243
  %252 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %247, i64 %248, i64 %239) #6, !srcloc !68
  %253 = icmp eq i64 %252, %248
  br i1 %253, label %254, label %257

254:                                              ; preds = %251
  %255 = tail call i64 @llvm.umax.i64(i64 %200, i64 %248)
  %256 = sub i64 %239, %255
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %246, i64 %256) #6, !srcloc !49
  br label %257

257:                                              ; preds = %254, %251, %243, %241
  %258 = load ptr, ptr %8, align 8, !tbaa !20
  %259 = getelementptr inbounds nuw i8, ptr %258, i64 238888
  %260 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %259, i64 %5
  %261 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %260) #6, !srcloc !57
  %262 = icmp eq i64 %261, 0
  %263 = select i1 %262, i32 %232, i32 4
  br label %264

264:                                              ; preds = %257, %238
  %265 = phi i32 [ %232, %238 ], [ %263, %257 ]
  %266 = phi i64 [ %239, %238 ], [ %200, %257 ]
  %267 = and i32 %235, 992
  %268 = icmp eq i32 %267, 0
  br i1 %268, label %269, label %308

269:                                              ; preds = %264
  %270 = sub i64 %239, %266
  %271 = load ptr, ptr %193, align 8, !tbaa !69
  %272 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %271) #6, !srcloc !33
  %273 = icmp eq i32 %272, 0
  br i1 %273, label %274, label %305

274:                                              ; preds = %269
  %275 = icmp ult i64 %270, 50000000
  br i1 %275, label %276, label %278

276:                                              ; preds = %274
  %277 = icmp ugt i64 %270, %161
  br label %305

278:                                              ; preds = %274
  %279 = load ptr, ptr %194, align 8, !tbaa !70
  %280 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %279) #6, !srcloc !57
  %281 = icmp eq i64 %199, 0
  %282 = select i1 %281, i64 %280, i64 %199
  %283 = getelementptr inbounds nuw i8, ptr %279, i64 24
  %284 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %283) #6, !srcloc !57
  %285 = icmp ugt i64 %282, %284
  br i1 %285, label %288, label %286

286:                                              ; preds = %278
  %287 = getelementptr inbounds nuw i8, ptr %279, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %287, i64 1) #6, !srcloc !64
  br label %288

288:                                              ; preds = %286, %278
  %289 = sub i64 %280, %282
  %290 = add i64 %289, 125000000
  %291 = tail call i64 @llvm.umin.i64(i64 %270, i64 %290)
  %292 = icmp ugt i64 %291, %161
  %293 = lshr i64 %270, 5
  %294 = icmp ugt i64 %293, %161
  %295 = or i1 %294, %292
  br i1 %295, label %305, label %296

296:                                              ; preds = %288
  %297 = getelementptr inbounds nuw i8, ptr %279, i64 16
  %298 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %297) #6, !srcloc !57
  %299 = icmp eq i64 %298, 0
  br i1 %299, label %300, label %305

300:                                              ; preds = %296
  %301 = icmp ugt i64 %289, 199999999
  br i1 %301, label %302, label %305

302:                                              ; preds = %300
  %303 = getelementptr inbounds nuw i8, ptr %279, i64 8
  %304 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %303) #6, !srcloc !57
  br label %305

305:                                              ; preds = %302, %300, %296, %288, %276, %269
  %306 = phi i64 [ %199, %276 ], [ %282, %288 ], [ %282, %302 ], [ %282, %300 ], [ %282, %296 ], [ %199, %269 ]
  %307 = phi i1 [ %277, %276 ], [ true, %288 ], [ false, %302 ], [ false, %300 ], [ true, %296 ], [ true, %269 ]
  br i1 %307, label %312, label %308

308:                                              ; preds = %305, %264, %234
  %309 = phi i32 [ %265, %305 ], [ %265, %264 ], [ %232, %234 ]
  %310 = phi i64 [ %306, %305 ], [ %199, %264 ], [ %199, %234 ]
  %311 = phi i64 [ %266, %305 ], [ %266, %264 ], [ %200, %234 ]
  br label %197, !llvm.loop !94

312:                                              ; preds = %305, %231
  %313 = phi i32 [ %232, %231 ], [ %265, %305 ]
  %314 = icmp eq i32 %313, 3
  br i1 %314, label %319, label %315

315:                                              ; preds = %312
  %316 = load ptr, ptr %8, align 8, !tbaa !20
  %317 = getelementptr inbounds nuw i8, ptr %316, i64 238888
  %318 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %317, i64 %5
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %318, i64 32) #6, !srcloc !49
  br label %319

319:                                              ; preds = %315, %312
  %320 = phi i64 [ 0, %315 ], [ %158, %312 ]
  %321 = icmp ne i64 %320, 0
  br label %423

322:                                              ; preds = %134
  %323 = load ptr, ptr %8, align 8, !tbaa !20
  %324 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %323, i64 %5
  %325 = getelementptr inbounds nuw i8, ptr %324, i64 48
  %326 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %325) #6, !srcloc !57
  %327 = load ptr, ptr %8, align 8, !tbaa !20
  %328 = getelementptr inbounds nuw i8, ptr %327, i64 238888
  %329 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %328, i64 %5
  %330 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %329) #6, !srcloc !57
  %331 = icmp eq i64 %330, 0
  br i1 %331, label %332, label %423

332:                                              ; preds = %322
  %333 = getelementptr inbounds nuw i8, ptr %8, i64 56
  %334 = load i64, ptr %333, align 8, !tbaa !59
  %335 = getelementptr inbounds nuw i8, ptr %8, i64 16
  %336 = getelementptr inbounds nuw i8, ptr %8, i64 872
  br label %337

337:                                              ; preds = %416, %332
  %338 = phi i64 [ 0, %332 ], [ %417, %416 ]
  %339 = phi i64 [ 0, %332 ], [ %418, %416 ]
  %340 = phi i32 [ 24, %332 ], [ %353, %416 ]
  %341 = load ptr, ptr %8, align 8, !tbaa !20
  %342 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %341, i64 %5
  %343 = getelementptr inbounds nuw i8, ptr %342, i64 56
  %344 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %343) #6, !srcloc !60
  %345 = icmp ult i64 %344, %326
  br i1 %345, label %346, label %419

346:                                              ; preds = %337
  %347 = getelementptr inbounds nuw i8, ptr %342, i64 8
  %348 = load ptr, ptr %347, align 8, !tbaa !61
  %349 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %348) #6, !srcloc !60
  %350 = icmp ult i64 %349, %326
  br i1 %350, label %352, label %351

351:                                              ; preds = %346
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %343, i64 %349) #6, !srcloc !64
  br label %419

352:                                              ; preds = %346
  %353 = add i32 %340, 1
  %354 = and i32 %353, 31
  %355 = icmp eq i32 %354, 0
  br i1 %355, label %356, label %416

356:                                              ; preds = %352
  %357 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %358 = icmp eq i64 %339, 0
  br i1 %358, label %373, label %359

359:                                              ; preds = %356
  %360 = load ptr, ptr %8, align 8, !tbaa !20
  %361 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %360, i64 %5
  %362 = getelementptr inbounds nuw i8, ptr %361, i64 27944
  %363 = getelementptr inbounds nuw i8, ptr %361, i64 27952
  %364 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %363) #6, !srcloc !57
  %365 = add i64 %364, 2000
  %366 = icmp ugt i64 %357, %365
  br i1 %366, label %367, label %373

367:                                              ; preds = %359
  %368 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %363, i64 %364, i64 %357) #6, !srcloc !68
  %369 = icmp eq i64 %368, %364
  br i1 %369, label %370, label %373

370:                                              ; preds = %367
  %371 = tail call i64 @llvm.umax.i64(i64 %339, i64 %364)
  %372 = sub i64 %357, %371
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %362, i64 %372) #6, !srcloc !49
  br label %373

373:                                              ; preds = %370, %367, %359, %356
  %374 = phi i64 [ %357, %356 ], [ %339, %359 ], [ %339, %367 ], [ %339, %370 ]
  %375 = and i32 %353, 992
  %376 = icmp eq i32 %375, 0
  br i1 %376, label %377, label %416

377:                                              ; preds = %373
  %378 = sub i64 %357, %374
  %379 = load ptr, ptr %335, align 8, !tbaa !69
  %380 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %379) #6, !srcloc !33
  %381 = icmp eq i32 %380, 0
  br i1 %381, label %382, label %423

382:                                              ; preds = %377
  %383 = icmp ult i64 %378, 50000000
  br i1 %383, label %384, label %386

384:                                              ; preds = %382
  %385 = icmp ugt i64 %378, %334
  br label %413

386:                                              ; preds = %382
  %387 = load ptr, ptr %336, align 8, !tbaa !70
  %388 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %387) #6, !srcloc !57
  %389 = icmp eq i64 %338, 0
  %390 = select i1 %389, i64 %388, i64 %338
  %391 = getelementptr inbounds nuw i8, ptr %387, i64 24
  %392 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %391) #6, !srcloc !57
  %393 = icmp ugt i64 %390, %392
  br i1 %393, label %396, label %394

394:                                              ; preds = %386
  %395 = getelementptr inbounds nuw i8, ptr %387, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %395, i64 1) #6, !srcloc !64
  br label %396

396:                                              ; preds = %394, %386
  %397 = sub i64 %388, %390
  %398 = add i64 %397, 125000000
  %399 = tail call i64 @llvm.umin.i64(i64 %378, i64 %398)
  %400 = icmp ugt i64 %399, %334
  %401 = lshr i64 %378, 5
  %402 = icmp ugt i64 %401, %334
  %403 = or i1 %402, %400
  br i1 %403, label %423, label %404

404:                                              ; preds = %396
  %405 = getelementptr inbounds nuw i8, ptr %387, i64 16
  %406 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %405) #6, !srcloc !57
  %407 = icmp eq i64 %406, 0
  br i1 %407, label %408, label %423

408:                                              ; preds = %404
  %409 = icmp ugt i64 %397, 199999999
  br i1 %409, label %410, label %413

410:                                              ; preds = %408
  %411 = getelementptr inbounds nuw i8, ptr %387, i64 8
  %412 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %411) #6, !srcloc !57
  br label %413

413:                                              ; preds = %410, %408, %384
  %414 = phi i64 [ %338, %384 ], [ %390, %408 ], [ %390, %410 ]
  %415 = phi i1 [ %385, %384 ], [ false, %408 ], [ false, %410 ]
  br i1 %415, label %423, label %416

416:                                              ; preds = %413, %373, %352
  %417 = phi i64 [ %414, %413 ], [ %338, %373 ], [ %338, %352 ]
  %418 = phi i64 [ %374, %413 ], [ %374, %373 ], [ %339, %352 ]
  br label %337, !llvm.loop !80

419:                                              ; preds = %337, %351, %127, %99
  %420 = icmp eq i32 %68, 0
  br i1 %420, label %421, label %422

421:                                              ; preds = %419
  tail call void asm sideeffect "st.release.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr %98, i64 %3) #6, !srcloc !67
  br label %423

422:                                              ; preds = %419
  tail call void asm sideeffect "red.release.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr %98, i64 %3) #6, !srcloc !92
  br label %423

423:                                              ; preds = %413, %404, %396, %377, %422, %421, %322, %319
  %424 = phi i1 [ false, %322 ], [ %321, %319 ], [ true, %422 ], [ true, %421 ], [ false, %377 ], [ false, %396 ], [ false, %404 ], [ false, %413 ]
  br i1 %424, label %457, label %425

425:                                              ; preds = %423
  %426 = getelementptr inbounds nuw i8, ptr %8, i64 32
  %427 = load ptr, ptr %426, align 8, !tbaa !22
  %428 = getelementptr inbounds nuw i8, ptr %427, i64 4
  %429 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %428) #6, !srcloc !23
  %430 = getelementptr inbounds nuw i8, ptr %8, i64 40
  %431 = load ptr, ptr %430, align 8, !tbaa !24
  %432 = add i32 %429, 1
  %433 = cmpxchg ptr %431, i32 %429, i32 %432 seq_cst seq_cst, align 4
  %434 = extractvalue { i32, i1 } %433, 1
  br i1 %434, label %435, label %440

435:                                              ; preds = %425
  %436 = getelementptr inbounds nuw i8, ptr %427, i64 12
  store i32 2, ptr %436, align 4, !tbaa !25
  %437 = getelementptr inbounds nuw i8, ptr %427, i64 16
  store i32 %69, ptr %437, align 8, !tbaa !40
  %438 = getelementptr inbounds nuw i8, ptr %427, i64 20
  store i32 0, ptr %438, align 4, !tbaa !41
  %439 = getelementptr inbounds nuw i8, ptr %427, i64 24
  store i64 0, ptr %439, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %427, i32 %432) #6, !srcloc !29
  br label %442

440:                                              ; preds = %425
  %441 = getelementptr inbounds nuw i8, ptr %427, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %441, i32 1) #6, !srcloc !30
  br label %442

442:                                              ; preds = %440, %435
  %443 = getelementptr inbounds nuw i8, ptr %427, i64 48
  %444 = load i32, ptr %443, align 8, !tbaa !31
  %445 = icmp eq i32 %444, 0
  br i1 %445, label %457, label %446

446:                                              ; preds = %442
  %447 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %448 = getelementptr inbounds nuw i8, ptr %427, i64 52
  br label %449

449:                                              ; preds = %452, %446
  %450 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %448) #6, !srcloc !33
  %451 = icmp eq i32 %450, 0
  br i1 %451, label %452, label %456

452:                                              ; preds = %449
  %453 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %454 = sub i64 %453, %447
  %455 = icmp ult i64 %454, 5000000000
  br i1 %455, label %449, label %456, !llvm.loop !34

456:                                              ; preds = %452, %449
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %457

457:                                              ; preds = %423, %442, %456
  %458 = zext i1 %424 to i32
  br label %459

459:                                              ; preds = %64, %457
  %460 = phi i32 [ %458, %457 ], [ 0, %64 ]
  %461 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %460, i32 0, i32 31)
  %462 = zext i32 %461 to i64
  %463 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %464 = zext i32 %463 to i64
  %465 = shl nuw i64 %464, 32
  %466 = or disjoint i64 %465, %462
  %467 = zext nneg i32 %9 to i64
  br label %468

468:                                              ; preds = %459, %468
  %469 = phi i64 [ %466, %459 ], [ %485, %468 ]
  %470 = phi i32 [ 0, %459 ], [ %484, %468 ]
  %471 = phi i64 [ 0, %459 ], [ %483, %468 ]
  %472 = and i64 %469, 15
  %473 = icmp ult i64 %469, 16
  %474 = select i1 %473, i64 0, i64 16
  %475 = or disjoint i64 %474, %472
  %476 = icmp samesign ugt i64 %475, %467
  %477 = zext i1 %476 to i32
  %478 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %477) #6, !srcloc !73
  %479 = and i32 %478, 15
  %480 = zext nneg i32 %479 to i64
  %481 = zext nneg i32 %470 to i64
  %482 = shl i64 %480, %481
  %483 = or i64 %482, %471
  %484 = add i32 %470, 4
  %485 = lshr i64 %469, 4
  %486 = icmp ugt i32 %478, 15
  br i1 %486, label %468, label %487, !llvm.loop !74

487:                                              ; preds = %468
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  tail call void asm sideeffect "fence.proxy.async.global;", "~{memory}"() #6, !srcloc !91
  %488 = icmp ne i64 %483, 0
  %489 = zext i1 %488 to i64
  br label %490

490:                                              ; preds = %29, %48, %62, %487, %63
  %491 = phi i64 [ 0, %63 ], [ %489, %487 ], [ 0, %62 ], [ 0, %48 ], [ 0, %29 ]
  ret i64 %491
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local i64 @moeshmem_signal_fetch(i64 %0, i64 %1, i64 %2) local_unnamed_addr #1 {
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %4 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %5 = icmp eq i32 %4, 0
  br i1 %5, label %6, label %10

6:                                                ; preds = %3
  %7 = inttoptr i64 %2 to ptr addrspace(1)
  %8 = addrspacecast ptr addrspace(1) %7 to ptr
  %9 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %8) #6, !srcloc !60
  br label %10

10:                                               ; preds = %3, %6
  %11 = phi i64 [ %9, %6 ], [ 0, %3 ]
  %12 = trunc i64 %11 to i32
  %13 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %12, i32 0, i32 31)
  %14 = zext i32 %13 to i64
  %15 = lshr i64 %11, 32
  %16 = trunc nuw i64 %15 to i32
  %17 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %16, i32 0, i32 31)
  %18 = zext i32 %17 to i64
  %19 = shl nuw i64 %18, 32
  %20 = or disjoint i64 %19, %14
  %21 = zext nneg i32 %4 to i64
  br label %22

22:                                               ; preds = %10, %22
  %23 = phi i64 [ %20, %10 ], [ %39, %22 ]
  %24 = phi i32 [ 0, %10 ], [ %38, %22 ]
  %25 = phi i64 [ 0, %10 ], [ %37, %22 ]
  %26 = and i64 %23, 15
  %27 = icmp ult i64 %23, 16
  %28 = select i1 %27, i64 0, i64 16
  %29 = or disjoint i64 %28, %26
  %30 = icmp samesign ugt i64 %29, %21
  %31 = zext i1 %30 to i32
  %32 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %31) #6, !srcloc !73
  %33 = and i32 %32, 15
  %34 = zext nneg i32 %33 to i64
  %35 = zext nneg i32 %24 to i64
  %36 = shl i64 %34, %35
  %37 = or i64 %36, %25
  %38 = add i32 %24, 4
  %39 = lshr i64 %23, 4
  %40 = icmp ugt i32 %32, 15
  br i1 %40, label %22, label %41, !llvm.loop !74

41:                                               ; preds = %22
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  tail call void asm sideeffect "fence.proxy.async.global;", "~{memory}"() #6, !srcloc !91
  ret i64 %37
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local range(i64 0, 2) i64 @moeshmem_wait_until(i64 %0, i64 %1, i64 %2, i64 %3, i64 %4) local_unnamed_addr #1 {
  %6 = inttoptr i64 %1 to ptr addrspace(1)
  %7 = addrspacecast ptr addrspace(1) %6 to ptr
  %8 = getelementptr inbounds nuw i8, ptr %7, i64 80
  %9 = load i32, ptr %8, align 8, !tbaa !7
  %10 = zext i32 %9 to i64
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  %11 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %12 = icmp ne i32 %11, 0
  %13 = getelementptr inbounds nuw i8, ptr %7, i64 84
  %14 = load i32, ptr %13, align 4, !tbaa !17
  %15 = icmp ult i32 %9, %14
  br i1 %15, label %16, label %30

16:                                               ; preds = %5
  %17 = load ptr, ptr %7, align 8, !tbaa !20
  %18 = getelementptr inbounds nuw i8, ptr %17, i64 236824
  %19 = load i64, ptr %18, align 8, !tbaa !21
  %20 = getelementptr inbounds nuw i8, ptr %17, i64 236832
  %21 = load i64, ptr %20, align 8, !tbaa !21
  %22 = sub i64 %2, %19
  %23 = icmp ugt i64 %22, 4095
  %24 = icmp ule i64 %22, %21
  %25 = select i1 %23, i1 %24, i1 false
  %26 = sub nuw i64 %21, %22
  %27 = icmp ugt i64 %26, 7
  %28 = select i1 %25, i1 %27, i1 false
  %29 = or i1 %12, %28
  br i1 %29, label %64, label %31

30:                                               ; preds = %5
  br i1 %12, label %214, label %31

31:                                               ; preds = %30, %16
  %32 = getelementptr inbounds nuw i8, ptr %7, i64 32
  %33 = load ptr, ptr %32, align 8, !tbaa !22
  %34 = getelementptr inbounds nuw i8, ptr %33, i64 4
  %35 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %34) #6, !srcloc !23
  %36 = getelementptr inbounds nuw i8, ptr %7, i64 40
  %37 = load ptr, ptr %36, align 8, !tbaa !24
  %38 = add i32 %35, 1
  %39 = cmpxchg ptr %37, i32 %35, i32 %38 seq_cst seq_cst, align 4
  %40 = extractvalue { i32, i1 } %39, 1
  br i1 %40, label %41, label %47

41:                                               ; preds = %31
  %42 = select i1 %15, i32 65, i32 64
  %43 = getelementptr inbounds nuw i8, ptr %33, i64 12
  store i32 %42, ptr %43, align 4, !tbaa !25
  %44 = select i1 %15, i64 %2, i64 %10
  %45 = getelementptr inbounds nuw i8, ptr %33, i64 24
  store i64 %44, ptr %45, align 8, !tbaa !27
  %46 = getelementptr inbounds nuw i8, ptr %33, i64 32
  store i64 8, ptr %46, align 8, !tbaa !28
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %33, i32 %38) #6, !srcloc !29
  br label %49

47:                                               ; preds = %31
  %48 = getelementptr inbounds nuw i8, ptr %33, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %48, i32 1) #6, !srcloc !30
  br label %49

49:                                               ; preds = %47, %41
  %50 = getelementptr inbounds nuw i8, ptr %33, i64 48
  %51 = load i32, ptr %50, align 8, !tbaa !31
  %52 = icmp eq i32 %51, 0
  br i1 %52, label %214, label %53

53:                                               ; preds = %49
  %54 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %55 = getelementptr inbounds nuw i8, ptr %33, i64 52
  br label %56

56:                                               ; preds = %59, %53
  %57 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %55) #6, !srcloc !33
  %58 = icmp eq i32 %57, 0
  br i1 %58, label %59, label %63

59:                                               ; preds = %56
  %60 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %61 = sub i64 %60, %54
  %62 = icmp ult i64 %61, 5000000000
  br i1 %62, label %56, label %63, !llvm.loop !34

63:                                               ; preds = %56, %59
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %214

64:                                               ; preds = %16
  br i1 %28, label %65, label %214

65:                                               ; preds = %64
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %12, label %183, label %66

66:                                               ; preds = %65
  %67 = inttoptr i64 %2 to ptr addrspace(1)
  %68 = addrspacecast ptr addrspace(1) %67 to ptr
  %69 = trunc i64 %3 to i32
  %70 = getelementptr inbounds nuw i8, ptr %7, i64 56
  %71 = load i64, ptr %70, align 8, !tbaa !59
  %72 = getelementptr inbounds nuw i8, ptr %7, i64 16
  %73 = getelementptr inbounds nuw i8, ptr %7, i64 872
  %74 = getelementptr inbounds nuw i8, ptr %7, i64 880
  br label %75

75:                                               ; preds = %146, %66
  %76 = phi i64 [ 0, %66 ], [ %147, %146 ]
  %77 = phi i64 [ 0, %66 ], [ %148, %146 ]
  %78 = phi i32 [ 24, %66 ], [ %95, %146 ]
  %79 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %68) #6, !srcloc !60
  switch i32 %69, label %90 [
    i32 0, label %80
    i32 1, label %82
    i32 2, label %84
    i32 3, label %86
    i32 4, label %88
  ]

80:                                               ; preds = %75
  %81 = icmp eq i64 %79, %4
  br label %92

82:                                               ; preds = %75
  %83 = icmp ne i64 %79, %4
  br label %92

84:                                               ; preds = %75
  %85 = icmp ugt i64 %79, %4
  br label %92

86:                                               ; preds = %75
  %87 = icmp uge i64 %79, %4
  br label %92

88:                                               ; preds = %75
  %89 = icmp ult i64 %79, %4
  br label %92

90:                                               ; preds = %75
  %91 = icmp ule i64 %79, %4
  br label %92

92:                                               ; preds = %90, %88, %86, %84, %82, %80
  %93 = phi i1 [ %91, %90 ], [ %81, %80 ], [ %83, %82 ], [ %85, %84 ], [ %87, %86 ], [ %89, %88 ]
  br i1 %93, label %181, label %94

94:                                               ; preds = %92
  %95 = add i32 %78, 1
  %96 = and i32 %95, 31
  %97 = icmp eq i32 %96, 0
  br i1 %97, label %98, label %146

98:                                               ; preds = %94
  %99 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %100 = icmp eq i64 %77, 0
  %101 = select i1 %100, i64 %99, i64 %77
  %102 = and i32 %95, 992
  %103 = icmp eq i32 %102, 0
  br i1 %103, label %104, label %146

104:                                              ; preds = %98
  %105 = sub i64 %99, %101
  %106 = load ptr, ptr %72, align 8, !tbaa !69
  %107 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %106) #6, !srcloc !33
  %108 = icmp eq i32 %107, 0
  br i1 %108, label %109, label %149

109:                                              ; preds = %104
  %110 = icmp ult i64 %105, 50000000
  br i1 %110, label %111, label %113

111:                                              ; preds = %109
  %112 = icmp ugt i64 %105, %71
  br label %143

113:                                              ; preds = %109
  %114 = load ptr, ptr %73, align 8, !tbaa !70
  %115 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %114) #6, !srcloc !57
  %116 = icmp eq i64 %76, 0
  %117 = select i1 %116, i64 %115, i64 %76
  %118 = getelementptr inbounds nuw i8, ptr %114, i64 24
  %119 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %118) #6, !srcloc !57
  %120 = icmp ugt i64 %117, %119
  br i1 %120, label %123, label %121

121:                                              ; preds = %113
  %122 = getelementptr inbounds nuw i8, ptr %114, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %122, i64 1) #6, !srcloc !64
  br label %123

123:                                              ; preds = %121, %113
  %124 = sub i64 %115, %117
  %125 = add i64 %124, 125000000
  %126 = tail call i64 @llvm.umin.i64(i64 %105, i64 %125)
  %127 = icmp ugt i64 %126, %71
  %128 = lshr i64 %105, 5
  %129 = icmp ugt i64 %128, %71
  %130 = or i1 %129, %127
  br i1 %130, label %149, label %131

131:                                              ; preds = %123
  %132 = getelementptr inbounds nuw i8, ptr %114, i64 16
  %133 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %132) #6, !srcloc !57
  %134 = icmp eq i64 %133, 0
  br i1 %134, label %135, label %149

135:                                              ; preds = %131
  %136 = icmp ugt i64 %124, 199999999
  br i1 %136, label %137, label %143

137:                                              ; preds = %135
  %138 = getelementptr inbounds nuw i8, ptr %114, i64 8
  %139 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %138) #6, !srcloc !57
  %140 = load i64, ptr %74, align 8, !tbaa !95
  %141 = and i64 %140, %139
  %142 = icmp ne i64 %141, 0
  br label %143

143:                                              ; preds = %137, %135, %111
  %144 = phi i64 [ %76, %111 ], [ %117, %135 ], [ %117, %137 ]
  %145 = phi i1 [ %112, %111 ], [ false, %135 ], [ %142, %137 ]
  br i1 %145, label %149, label %146

146:                                              ; preds = %143, %98, %94
  %147 = phi i64 [ %144, %143 ], [ %76, %98 ], [ %76, %94 ]
  %148 = phi i64 [ %101, %143 ], [ %101, %98 ], [ %77, %94 ]
  br label %75, !llvm.loop !96

149:                                              ; preds = %143, %131, %123, %104
  %150 = getelementptr inbounds nuw i8, ptr %7, i64 32
  %151 = load ptr, ptr %150, align 8, !tbaa !22
  %152 = getelementptr inbounds nuw i8, ptr %151, i64 4
  %153 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %152) #6, !srcloc !23
  %154 = getelementptr inbounds nuw i8, ptr %7, i64 40
  %155 = load ptr, ptr %154, align 8, !tbaa !24
  %156 = add i32 %153, 1
  %157 = cmpxchg ptr %155, i32 %153, i32 %156 seq_cst seq_cst, align 4
  %158 = extractvalue { i32, i1 } %157, 1
  br i1 %158, label %159, label %164

159:                                              ; preds = %149
  %160 = getelementptr inbounds nuw i8, ptr %151, i64 12
  store i32 1, ptr %160, align 4, !tbaa !25
  %161 = getelementptr inbounds nuw i8, ptr %151, i64 16
  store i32 -1, ptr %161, align 8, !tbaa !40
  %162 = getelementptr inbounds nuw i8, ptr %151, i64 20
  store i32 0, ptr %162, align 4, !tbaa !41
  %163 = getelementptr inbounds nuw i8, ptr %151, i64 24
  store i64 %79, ptr %163, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %151, i32 %156) #6, !srcloc !29
  br label %166

164:                                              ; preds = %149
  %165 = getelementptr inbounds nuw i8, ptr %151, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %165, i32 1) #6, !srcloc !30
  br label %166

166:                                              ; preds = %164, %159
  %167 = getelementptr inbounds nuw i8, ptr %151, i64 48
  %168 = load i32, ptr %167, align 8, !tbaa !31
  %169 = icmp eq i32 %168, 0
  br i1 %169, label %181, label %170

170:                                              ; preds = %166
  %171 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %172 = getelementptr inbounds nuw i8, ptr %151, i64 52
  br label %173

173:                                              ; preds = %176, %170
  %174 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %172) #6, !srcloc !33
  %175 = icmp eq i32 %174, 0
  br i1 %175, label %176, label %180

176:                                              ; preds = %173
  %177 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %178 = sub i64 %177, %171
  %179 = icmp ult i64 %178, 5000000000
  br i1 %179, label %173, label %180, !llvm.loop !34

180:                                              ; preds = %176, %173
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %181

181:                                              ; preds = %92, %166, %180
  %182 = zext i1 %93 to i32
  br label %183

183:                                              ; preds = %65, %181
  %184 = phi i32 [ %182, %181 ], [ 0, %65 ]
  %185 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %184, i32 0, i32 31)
  %186 = zext i32 %185 to i64
  %187 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %188 = zext i32 %187 to i64
  %189 = shl nuw i64 %188, 32
  %190 = or disjoint i64 %189, %186
  %191 = zext nneg i32 %11 to i64
  br label %192

192:                                              ; preds = %183, %192
  %193 = phi i64 [ %190, %183 ], [ %209, %192 ]
  %194 = phi i32 [ 0, %183 ], [ %208, %192 ]
  %195 = phi i64 [ 0, %183 ], [ %207, %192 ]
  %196 = and i64 %193, 15
  %197 = icmp ult i64 %193, 16
  %198 = select i1 %197, i64 0, i64 16
  %199 = or disjoint i64 %198, %196
  %200 = icmp samesign ugt i64 %199, %191
  %201 = zext i1 %200 to i32
  %202 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %201) #6, !srcloc !73
  %203 = and i32 %202, 15
  %204 = zext nneg i32 %203 to i64
  %205 = zext nneg i32 %194 to i64
  %206 = shl i64 %204, %205
  %207 = or i64 %206, %195
  %208 = add i32 %194, 4
  %209 = lshr i64 %193, 4
  %210 = icmp ugt i32 %202, 15
  br i1 %210, label %192, label %211, !llvm.loop !74

211:                                              ; preds = %192
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  tail call void asm sideeffect "fence.proxy.async.global;", "~{memory}"() #6, !srcloc !91
  %212 = icmp ne i64 %207, 0
  %213 = zext i1 %212 to i64
  br label %214

214:                                              ; preds = %30, %49, %63, %211, %64
  %215 = phi i64 [ 0, %64 ], [ %213, %211 ], [ 0, %63 ], [ 0, %49 ], [ 0, %30 ]
  ret i64 %215
}

; Function Attrs: alwaysinline convergent mustprogress nounwind
define dso_local i64 @moeshmem_quiet(i64 %0, i64 %1) local_unnamed_addr #1 {
  %3 = inttoptr i64 %1 to ptr addrspace(1)
  %4 = addrspacecast ptr addrspace(1) %3 to ptr
  tail call void asm sideeffect "cp.async.bulk.commit_group;\0Acp.async.bulk.wait_group 0;", "~{memory}"() #6, !srcloc !42
  tail call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %5 = tail call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %6 = icmp eq i32 %5, 0
  br i1 %6, label %7, label %201

7:                                                ; preds = %2
  %8 = getelementptr inbounds nuw i8, ptr %4, i64 84
  %9 = load i32, ptr %8, align 4, !tbaa !17
  %10 = getelementptr inbounds nuw i8, ptr %4, i64 64
  %11 = load i64, ptr %10, align 8, !tbaa !44
  %12 = icmp eq i64 %11, 0
  %13 = getelementptr inbounds nuw i8, ptr %4, i64 96
  %14 = load i32, ptr %13, align 8
  %15 = icmp eq i32 %14, %9
  %16 = select i1 %12, i1 %15, i1 false
  %17 = select i1 %16, i32 %9, i32 0
  %18 = icmp ult i32 %17, %9
  br i1 %18, label %19, label %200

19:                                               ; preds = %7
  %20 = getelementptr inbounds nuw i8, ptr %4, i64 92
  %21 = getelementptr inbounds nuw i8, ptr %4, i64 56
  %22 = getelementptr inbounds nuw i8, ptr %4, i64 16
  %23 = getelementptr inbounds nuw i8, ptr %4, i64 872
  br label %24

24:                                               ; preds = %197, %19
  %25 = phi i32 [ %17, %19 ], [ %198, %197 ]
  %26 = load i32, ptr %20, align 4, !tbaa !18
  %27 = sub i32 %25, %26
  %28 = load i32, ptr %13, align 8, !tbaa !19
  %29 = icmp ult i32 %27, %28
  br i1 %29, label %30, label %36

30:                                               ; preds = %24
  %31 = zext nneg i32 %27 to i64
  %32 = shl nuw i64 1, %31
  %33 = load i64, ptr %10, align 8, !tbaa !44
  %34 = and i64 %33, %32
  %35 = icmp eq i64 %34, 0
  br i1 %35, label %197, label %36

36:                                               ; preds = %30, %24
  %37 = load ptr, ptr %4, align 8, !tbaa !20
  %38 = getelementptr inbounds nuw i8, ptr %37, i64 238888
  %39 = zext i32 %25 to i64
  %40 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %38, i64 %39
  br i1 %29, label %48, label %41

41:                                               ; preds = %36
  %42 = getelementptr inbounds nuw i8, ptr %40, i64 8
  %43 = getelementptr inbounds nuw i8, ptr %40, i64 16
  %44 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %42) #6, !srcloc !60
  %45 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %43) #6, !srcloc !57
  %46 = icmp eq i64 %44, %45
  %47 = load ptr, ptr %4, align 8, !tbaa !20
  br label %48

48:                                               ; preds = %41, %36
  %49 = phi ptr [ %37, %36 ], [ %47, %41 ]
  %50 = phi i64 [ 0, %36 ], [ %44, %41 ]
  %51 = phi i1 [ true, %36 ], [ %46, %41 ]
  %52 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %49, i64 %39
  %53 = getelementptr inbounds nuw i8, ptr %52, i64 48
  %54 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %53) #6, !srcloc !57
  %55 = load ptr, ptr %4, align 8, !tbaa !20
  %56 = getelementptr inbounds nuw i8, ptr %55, i64 238888
  %57 = getelementptr inbounds nuw %"struct.moeshmem::Losses", ptr %56, i64 %39
  %58 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %57) #6, !srcloc !57
  %59 = icmp eq i64 %58, 0
  br i1 %59, label %60, label %165

60:                                               ; preds = %48
  %61 = load i64, ptr %21, align 8, !tbaa !59
  br label %62

62:                                               ; preds = %143, %60
  %63 = phi i64 [ 0, %60 ], [ %144, %143 ]
  %64 = phi i64 [ 0, %60 ], [ %145, %143 ]
  %65 = phi i32 [ 24, %60 ], [ %80, %143 ]
  %66 = load ptr, ptr %4, align 8, !tbaa !20
  %67 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %66, i64 %39
  %68 = getelementptr inbounds nuw i8, ptr %67, i64 56
  %69 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %68) #6, !srcloc !60
  %70 = icmp ult i64 %69, %54
  br i1 %70, label %71, label %77

71:                                               ; preds = %62
  %72 = getelementptr inbounds nuw i8, ptr %67, i64 8
  %73 = load ptr, ptr %72, align 8, !tbaa !61
  %74 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr %73) #6, !srcloc !60
  %75 = icmp ult i64 %74, %54
  br i1 %75, label %77, label %76

76:                                               ; preds = %71
  tail call void asm sideeffect "fence.acq_rel.gpu;", "~{memory}"() #6, !srcloc !63
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %68, i64 %74) #6, !srcloc !64
  br label %77

77:                                               ; preds = %76, %71, %62
  %78 = phi i1 [ true, %62 ], [ true, %76 ], [ false, %71 ]
  br i1 %78, label %146, label %79

79:                                               ; preds = %77
  %80 = add i32 %65, 1
  %81 = and i32 %80, 31
  %82 = icmp eq i32 %81, 0
  br i1 %82, label %83, label %143

83:                                               ; preds = %79
  %84 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %85 = icmp eq i64 %64, 0
  br i1 %85, label %100, label %86

86:                                               ; preds = %83
  %87 = load ptr, ptr %4, align 8, !tbaa !20
  %88 = getelementptr inbounds nuw %"struct.moeshmem::Waits", ptr %87, i64 %39
  %89 = getelementptr inbounds nuw i8, ptr %88, i64 27944
  %90 = getelementptr inbounds nuw i8, ptr %88, i64 27952
  %91 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %90) #6, !srcloc !57
  %92 = add i64 %91, 2000
  %93 = icmp ugt i64 %84, %92
  br i1 %93, label %94, label %100

94:                                               ; preds = %86
  %95 = tail call i64 asm sideeffect "atom.relaxed.sys.global.cas.b64 $0, [$1], $2, $0;", "=&l,l,l,0,~{memory}"(ptr nonnull %90, i64 %91, i64 %84) #6, !srcloc !68
  %96 = icmp eq i64 %95, %91
  br i1 %96, label %97, label %100

97:                                               ; preds = %94
  %98 = tail call i64 @llvm.umax.i64(i64 %64, i64 %91)
  %99 = sub i64 %84, %98
  tail call void asm sideeffect "red.relaxed.sys.global.add.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull align 8 dereferenceable(16) %89, i64 %99) #6, !srcloc !49
  br label %100

100:                                              ; preds = %97, %94, %86, %83
  %101 = phi i64 [ %84, %83 ], [ %64, %86 ], [ %64, %94 ], [ %64, %97 ]
  %102 = and i32 %80, 992
  %103 = icmp eq i32 %102, 0
  br i1 %103, label %104, label %143

104:                                              ; preds = %100
  %105 = sub i64 %84, %101
  %106 = load ptr, ptr %22, align 8, !tbaa !69
  %107 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr %106) #6, !srcloc !33
  %108 = icmp eq i32 %107, 0
  br i1 %108, label %109, label %140

109:                                              ; preds = %104
  %110 = icmp ult i64 %105, 50000000
  br i1 %110, label %111, label %113

111:                                              ; preds = %109
  %112 = icmp ugt i64 %105, %61
  br label %140

113:                                              ; preds = %109
  %114 = load ptr, ptr %23, align 8, !tbaa !70
  %115 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr %114) #6, !srcloc !57
  %116 = icmp eq i64 %63, 0
  %117 = select i1 %116, i64 %115, i64 %63
  %118 = getelementptr inbounds nuw i8, ptr %114, i64 24
  %119 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %118) #6, !srcloc !57
  %120 = icmp ugt i64 %117, %119
  br i1 %120, label %123, label %121

121:                                              ; preds = %113
  %122 = getelementptr inbounds nuw i8, ptr %114, i64 32
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %122, i64 1) #6, !srcloc !64
  br label %123

123:                                              ; preds = %121, %113
  %124 = sub i64 %115, %117
  %125 = add i64 %124, 125000000
  %126 = tail call i64 @llvm.umin.i64(i64 %105, i64 %125)
  %127 = icmp ugt i64 %126, %61
  %128 = lshr i64 %105, 5
  %129 = icmp ugt i64 %128, %61
  %130 = or i1 %129, %127
  br i1 %130, label %140, label %131

131:                                              ; preds = %123
  %132 = getelementptr inbounds nuw i8, ptr %114, i64 16
  %133 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %132) #6, !srcloc !57
  %134 = icmp eq i64 %133, 0
  br i1 %134, label %135, label %140

135:                                              ; preds = %131
  %136 = icmp ugt i64 %124, 199999999
  br i1 %136, label %137, label %140

137:                                              ; preds = %135
  %138 = getelementptr inbounds nuw i8, ptr %114, i64 8
  %139 = tail call i64 asm sideeffect "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l"(ptr nonnull %138) #6, !srcloc !57
  br label %140

140:                                              ; preds = %137, %135, %131, %123, %111, %104
  %141 = phi i64 [ %63, %111 ], [ %117, %123 ], [ %117, %137 ], [ %117, %135 ], [ %117, %131 ], [ %63, %104 ]
  %142 = phi i1 [ %112, %111 ], [ true, %123 ], [ false, %137 ], [ false, %135 ], [ true, %131 ], [ true, %104 ]
  br i1 %142, label %146, label %143

143:                                              ; preds = %140, %100, %79
  %144 = phi i64 [ %141, %140 ], [ %63, %100 ], [ %63, %79 ]
  %145 = phi i64 [ %101, %140 ], [ %101, %100 ], [ %64, %79 ]
  br label %62, !llvm.loop !80

146:                                              ; preds = %140, %77
  %147 = xor i1 %78, true
  %148 = select i1 %147, i1 true, i1 %51
  br i1 %148, label %164, label %149

149:                                              ; preds = %146
  %150 = load i32, ptr %20, align 4, !tbaa !18
  %151 = sub i32 %25, %150
  %152 = load i32, ptr %13, align 8, !tbaa !19
  %153 = icmp ult i32 %151, %152
  br i1 %153, label %162, label %154

154:                                              ; preds = %149
  %155 = load ptr, ptr %4, align 8, !tbaa !20
  %156 = getelementptr inbounds nuw %"struct.moeshmem::Queue", ptr %155, i64 %39
  %157 = getelementptr inbounds nuw i8, ptr %156, i64 8
  %158 = load ptr, ptr %157, align 8, !tbaa !61
  %159 = getelementptr inbounds nuw i8, ptr %158, i64 8
  %160 = tail call i64 asm sideeffect "ld.acquire.sys.global.u64 $0, [$1];", "=l,l,~{memory}"(ptr nonnull %159) #6, !srcloc !60
  %161 = icmp eq i64 %160, 0
  br i1 %161, label %162, label %165

162:                                              ; preds = %154, %149
  %163 = getelementptr inbounds nuw i8, ptr %40, i64 16
  tail call void asm sideeffect "st.relaxed.sys.global.u64 [$0], $1;", "l,l,~{memory}"(ptr nonnull %163, i64 %50) #6, !srcloc !64
  br label %197

164:                                              ; preds = %146
  br i1 %78, label %197, label %165

165:                                              ; preds = %164, %154, %48
  %166 = getelementptr inbounds nuw i8, ptr %4, i64 32
  %167 = load ptr, ptr %166, align 8, !tbaa !22
  %168 = getelementptr inbounds nuw i8, ptr %167, i64 4
  %169 = tail call i32 asm sideeffect "ld.acquire.sys.global.u32 $0, [$1];", "=r,l,~{memory}"(ptr nonnull %168) #6, !srcloc !23
  %170 = getelementptr inbounds nuw i8, ptr %4, i64 40
  %171 = load ptr, ptr %170, align 8, !tbaa !24
  %172 = add i32 %169, 1
  %173 = cmpxchg ptr %171, i32 %169, i32 %172 seq_cst seq_cst, align 4
  %174 = extractvalue { i32, i1 } %173, 1
  br i1 %174, label %175, label %180

175:                                              ; preds = %165
  %176 = getelementptr inbounds nuw i8, ptr %167, i64 12
  store i32 2, ptr %176, align 4, !tbaa !25
  %177 = getelementptr inbounds nuw i8, ptr %167, i64 16
  store i32 %25, ptr %177, align 8, !tbaa !40
  %178 = getelementptr inbounds nuw i8, ptr %167, i64 20
  store i32 0, ptr %178, align 4, !tbaa !41
  %179 = getelementptr inbounds nuw i8, ptr %167, i64 24
  store i64 0, ptr %179, align 8, !tbaa !27
  tail call void asm sideeffect "st.release.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %167, i32 %172) #6, !srcloc !29
  br label %182

180:                                              ; preds = %165
  %181 = getelementptr inbounds nuw i8, ptr %167, i64 8
  tail call void asm sideeffect "st.relaxed.sys.global.u32 [$0], $1;", "l,r,~{memory}"(ptr nonnull %181, i32 1) #6, !srcloc !30
  br label %182

182:                                              ; preds = %180, %175
  %183 = getelementptr inbounds nuw i8, ptr %167, i64 48
  %184 = load i32, ptr %183, align 8, !tbaa !31
  %185 = icmp eq i32 %184, 0
  br i1 %185, label %201, label %186

186:                                              ; preds = %182
  %187 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %188 = getelementptr inbounds nuw i8, ptr %167, i64 52
  br label %189

189:                                              ; preds = %192, %186
  %190 = tail call i32 asm sideeffect "ld.relaxed.sys.global.u32 $0, [$1];", "=r,l"(ptr nonnull %188) #6, !srcloc !33
  %191 = icmp eq i32 %190, 0
  br i1 %191, label %192, label %196

192:                                              ; preds = %189
  %193 = tail call i64 asm sideeffect "mov.u64 $0, %globaltimer;", "=l"() #6, !srcloc !32
  %194 = sub i64 %193, %187
  %195 = icmp ult i64 %194, 5000000000
  br i1 %195, label %189, label %196, !llvm.loop !34

196:                                              ; preds = %192, %189
  tail call void asm sideeffect "brkpt;", ""() #6, !srcloc !37
  br label %201

197:                                              ; preds = %164, %162, %30
  %198 = add nuw i32 %25, 1
  %199 = icmp eq i32 %198, %9
  br i1 %199, label %200, label %24, !llvm.loop !97

200:                                              ; preds = %197, %7
  tail call void asm sideeffect "fence.acq_rel.sys;", "~{memory}"() #6, !srcloc !66
  br label %201

201:                                              ; preds = %200, %196, %182, %2
  %202 = phi i32 [ 0, %2 ], [ 1, %200 ], [ 0, %196 ], [ 0, %182 ]
  %203 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %202, i32 0, i32 31)
  %204 = zext i32 %203 to i64
  %205 = tail call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 0, i32 0, i32 31)
  %206 = zext i32 %205 to i64
  %207 = shl nuw i64 %206, 32
  %208 = or disjoint i64 %207, %204
  %209 = zext nneg i32 %5 to i64
  br label %210

210:                                              ; preds = %201, %210
  %211 = phi i64 [ %208, %201 ], [ %227, %210 ]
  %212 = phi i32 [ 0, %201 ], [ %226, %210 ]
  %213 = phi i64 [ 0, %201 ], [ %225, %210 ]
  %214 = and i64 %211, 15
  %215 = icmp ult i64 %211, 16
  %216 = select i1 %215, i64 0, i64 16
  %217 = or disjoint i64 %216, %214
  %218 = icmp samesign ugt i64 %217, %209
  %219 = zext i1 %218 to i32
  %220 = tail call i32 asm sideeffect "{.reg .pred p; setp.ne.u32 p, $1, 0; barrier.red.popc.u32 $0, 0, p;}", "=r,r,~{memory}"(i32 %219) #6, !srcloc !73
  %221 = and i32 %220, 15
  %222 = zext nneg i32 %221 to i64
  %223 = zext nneg i32 %212 to i64
  %224 = shl i64 %222, %223
  %225 = or i64 %224, %213
  %226 = add i32 %212, 4
  %227 = lshr i64 %211, 4
  %228 = icmp ugt i32 %220, 15
  br i1 %228, label %210, label %229, !llvm.loop !74

229:                                              ; preds = %210
  tail call void @llvm.nvvm.bar.warp.sync(i32 -1)
  tail call void asm sideeffect "fence.proxy.async.global;", "~{memory}"() #6, !srcloc !91
  ret i64 %225
}

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.nvvm.read.ptx.sreg.tid.x() #2

; Function Attrs: convergent nocallback nounwind
declare void @llvm.nvvm.barrier.cta.sync.all(i32) #3

; Function Attrs: convergent nocallback nounwind
declare void @llvm.nvvm.bar.warp.sync(i32) #3

; Function Attrs: convergent nocallback nounwind memory(inaccessiblemem: readwrite)
declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32) #4

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i64 @llvm.umax.i64(i64, i64) #5

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i64 @llvm.umin.i64(i64, i64) #5

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i32 @llvm.umax.i32(i32, i32) #5

attributes #0 = { alwaysinline mustprogress nofree norecurse nosync nounwind willreturn }
attributes #1 = { alwaysinline convergent mustprogress nounwind }
attributes #2 = { mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { convergent nocallback nounwind }
attributes #4 = { convergent nocallback nounwind memory(inaccessiblemem: readwrite) }
attributes #5 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #6 = { convergent nounwind }


!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 4, !"nvvm-reflect-ftz", i32 0}
!2 = !{i32 7, !"frame-pointer", i32 2}
!3 = !{!4, !4, i64 0}
!4 = !{!"int", !5, i64 0}
!5 = !{!"omnipotent char", !6, i64 0}
!6 = !{!"Simple C++ TBAA"}
!7 = !{!8, !4, i64 80}
!8 = !{!"_ZTSN8moeshmem7ContextE", !9, i64 0, !11, i64 8, !12, i64 16, !12, i64 24, !13, i64 32, !15, i64 48, !15, i64 56, !15, i64 64, !15, i64 72, !4, i64 80, !4, i64 84, !4, i64 88, !4, i64 92, !4, i64 96, !4, i64 100, !5, i64 104, !5, i64 616, !16, i64 872, !15, i64 880}
!9 = !{!"p1 _ZTSN8moeshmem5LocalE", !10, i64 0}
!10 = !{!"any pointer", !5, i64 0}
!11 = !{!"p1 omnipotent char", !10, i64 0}
!12 = !{!"p1 int", !10, i64 0}
!13 = !{!"_ZTSN8moeshmem9FaultSinkE", !14, i64 0, !12, i64 8}
!14 = !{!"p1 _ZTSN8moeshmem6StatusE", !10, i64 0}
!15 = !{!"long long", !5, i64 0}
!16 = !{!"p1 _ZTSN8moeshmem8LivenessE", !10, i64 0}
!17 = !{!8, !4, i64 84}
!18 = !{!8, !4, i64 92}
!19 = !{!8, !4, i64 96}
!20 = !{!8, !9, i64 0}
!21 = !{!15, !15, i64 0}
!22 = !{!13, !14, i64 0}
!23 = !{i64 2147602643}
!24 = !{!13, !12, i64 8}
!25 = !{!26, !4, i64 12}
!26 = !{!"_ZTSN8moeshmem6StatusE", !4, i64 0, !4, i64 4, !4, i64 8, !4, i64 12, !4, i64 16, !4, i64 20, !15, i64 24, !15, i64 32, !5, i64 40, !4, i64 48, !4, i64 52}
!27 = !{!26, !15, i64 24}
!28 = !{!26, !15, i64 32}
!29 = !{i64 2147603623}
!30 = !{i64 2147603329}
!31 = !{!26, !4, i64 48}
!32 = !{i64 106713}
!33 = !{i64 2147602153}
!34 = distinct !{!34, !35, !36}
!35 = !{!"llvm.loop.mustprogress"}
!36 = !{!"llvm.loop.unroll.disable"}
!37 = !{i64 107035}
!38 = !{!8, !12, i64 24}
!39 = !{!11, !11, i64 0}
!40 = !{!26, !4, i64 16}
!41 = !{!26, !4, i64 20}
!42 = !{i64 115244, i64 115274}
!43 = !{!8, !15, i64 48}
!44 = !{!8, !15, i64 64}
!45 = !{!5, !5, i64 0}
!46 = distinct !{!46, !35, !36}
!47 = distinct !{!47, !35, !36}
!48 = distinct !{!48, !35, !36}
!49 = !{i64 112391}
!50 = !{!51, !4, i64 27912}
!51 = !{!"_ZTSN8moeshmem5LocalE", !5, i64 0, !5, i64 16384, !5, i64 24576, !52, i64 25088, !5, i64 25864, !4, i64 27912, !4, i64 27916, !15, i64 27920, !5, i64 27928, !5, i64 38168, !53, i64 236824, !5, i64 236840, !5, i64 238888}
!52 = !{!"_ZTSN8moeshmem12StagingTurnsE", !5, i64 0, !15, i64 768}
!53 = !{!"_ZTSN8moeshmem6RegionE", !15, i64 0, !15, i64 8}
!54 = distinct !{!54, !35, !36}
!55 = !{!56, !56, i64 0}
!56 = !{!"p1 long long", !10, i64 0}
!57 = !{i64 2147604932}
!58 = !{i64 2147606696}
!59 = !{!8, !15, i64 56}
!60 = !{i64 2147605422}
!61 = !{!62, !56, i64 8}
!62 = !{!"_ZTSN8moeshmem5QueueE", !11, i64 0, !56, i64 8, !56, i64 16, !56, i64 24, !15, i64 32, !15, i64 40, !15, i64 48, !15, i64 56}
!63 = !{i64 113004}
!64 = !{i64 2147606108}
!65 = distinct !{!65, !35, !36}
!66 = !{i64 112857}
!67 = !{i64 2147606402}
!68 = !{i64 2147610989}
!69 = !{!8, !12, i64 16}
!70 = !{!8, !16, i64 872}
!71 = distinct !{!71, !35, !36}
!72 = distinct !{!72, !35, !36}
!73 = !{i64 158957}
!74 = distinct !{!74, !35, !36}
!75 = !{!8, !4, i64 100}
!76 = distinct !{!76, !35, !36}
!77 = !{!78, !15, i64 16}
!78 = !{!"_ZTSN8moeshmem11StagingSlotE", !15, i64 0, !15, i64 8, !15, i64 16}
!79 = !{!78, !15, i64 8}
!80 = distinct !{!80, !35, !36}
!81 = !{i64 2147612082}
!82 = !{!8, !11, i64 8}
!83 = !{!62, !11, i64 0}
!84 = !{!62, !15, i64 32}
!85 = distinct !{!85, !35, !36}
!86 = !{!62, !56, i64 24}
!87 = !{i64 2147613178}
!88 = distinct !{!88, !35, !36}
!89 = distinct !{!89, !35, !36}
!90 = distinct !{!90, !35, !36}
!91 = !{i64 115542}
!92 = !{i64 112541}
!93 = distinct !{!93, !35, !36}
!94 = distinct !{!94, !35, !36}
!95 = !{!8, !15, i64 880}
!96 = distinct !{!96, !35, !36}
!97 = distinct !{!97, !35, !36}
