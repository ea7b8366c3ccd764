components: [tool_call_accuracy, tool_call_success, tool_input_accuracy, tool_output_utilization, tool_selection]
