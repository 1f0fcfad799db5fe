# Read after CmdStan's own makefile. In the folder HERE, one object file becomes both the sampler and a library.

# The library brings its own tape for gradients, in place of the one that Intel's threads would set up.
OURS = $(CXXFLAGS_PROGRAM) -w -fPIC -fvisibility=hidden -DSTAN_MATH_REV_CORE_INIT_CHAINABLESTACK_HPP
NUMERICS = $(SUNDIALS_TARGETS) $(MPI_TARGETS) $(TBB_TARGETS)

# conda-forge's C++ library may be newer than the one that Python has loaded, so it must not be needed at run time.
ifdef SELF_CONTAINED
ALONE = -fPIC $(HERE)/without_threads.cpp -s -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,--as-needed
endif

$(HERE)/header.hpp.gch:
	$(COMPILE.cpp) $(OURS) -x c++-header -o $@ $(HERE)/header.hpp

$(HERE)/everything.o:
	$(COMPILE.cpp) $(OURS) -include $(HERE)/header.hpp -x c++ -o $@ $(HERE)/calls.hpp

$(HERE)/sampler: $(HERE)/everything.o $(CMDSTAN_MAIN_O) $(NUMERICS)
	$(LINK.cpp) $< $(CMDSTAN_MAIN_O) $(LDLIBS) $(NUMERICS) -o $@

$(HERE)/library.so: $(HERE)/everything.o $(NUMERICS)
	$(LINK.cpp) -shared $< $(ALONE) $(LDLIBS) $(NUMERICS) -o $@
