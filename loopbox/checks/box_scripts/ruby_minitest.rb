module LoopboxWatch
  module MinitestReporter
    def start(*)
      @loopbox = Report.new("minitest")
      @loopbox.write("open", "minitest")
      @loopbox_times = Hash.new(0)
      @loopbox_running = 0
      super
    end

    def prerecord(*)
      @loopbox_running += 1 if @loopbox
      super
    end

    def record(result)
      if @loopbox
        @loopbox_running -= 1
        loopbox_note(result)
      end
      super
    end

    def report(*)
      @loopbox.write("close", "minitest") if @loopbox && @loopbox_running <= 0
      super
    end

    private

    # A spec's number is dropped, since a new one above it would change it.
    def loopbox_note(result)
      group = result.respond_to?(:klass) ? result.klass : result.class.name
      name = "#{@loopbox.text(group)}::#{@loopbox.text(result.name).sub(/\Atest_\d{4}_/, "")}"
      name += "[#{@loopbox_times[name]}]" if (@loopbox_times[name] += 1) > 1
      @loopbox.write("result", name, result.skipped? ? "skipped" : result.passed? ? "passed" : "failed")
    end
  end
end

Minitest::CompositeReporter.prepend(LoopboxWatch::MinitestReporter)
