module LoopboxWatch
  module RSpecReporter
    def start(expected, *)
      @loopbox_left = expected
      # Numbered in the order of their source, as they may run in any.
      times = Hash.new(0)
      @loopbox_names = RSpec.world.all_examples.each_with_object({}.compare_by_identity) do |example, names|
        title = example.metadata[:description_args].empty? ? example.example_group.metadata[:full_description] : example.full_description
        name = "#{loopbox.inside(example.metadata[:rerun_file_path])}::#{loopbox.text(title)}"
        names[example] = (times[name] += 1) > 1 ? "#{name}[#{times[name]}]" : name
      end
      loopbox.write("judges", RSpec.configuration.files_to_run.map { |path| loopbox.inside(path) })
      super
    end

    { example_passed: "passed", example_failed: "failed", example_pending: "skipped" }.each do |event, state|
      define_method(event) do |example|
        name = @loopbox_names && @loopbox_names[example]
        if name
          @loopbox_left -= 1
          loopbox.write("result", name, state)
        end
        super(example)
      end
    end

    def notify_non_example_exception(*)
      loopbox.write("broken", "*the specs")
      @loopbox_broken = true
      super
    end

    def finish(*)
      loopbox.write("close", "rspec") if @loopbox_left && @loopbox_left <= 0 && !@loopbox_broken
      super
    end

    private

    def loopbox
      @loopbox ||= Report.new("rspec").tap { |report| report.write("open", "rspec") }
    end
  end
end

RSpec::Core::Reporter.prepend(LoopboxWatch::RSpecReporter)
